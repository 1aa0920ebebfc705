AC_INIT([nsev], [0.3.0])
AC_CONFIG_SRCDIR([daemon/nsevd.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar dist-xz no-dist-gzip -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
AC_PROG_SED
PKG_PROG_PKG_CONFIG

# The passthrough guests' firmware is built by the same compiler as the rest.
AC_CHECK_DECL([__x86_64__], [x86_64=yes], [x86_64=no])
AM_CONDITIONAL([HOST_X86_64], [test "$x86_64" = yes])
AC_CHECK_TOOL([OBJCOPY], [objcopy], [objcopy])

PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3.0])
AC_SUBST([STATIC_CRYPTO_LIBS], [$($PKG_CONFIG --static --libs libcrypto)])
# Only its headers: nsevctl loads the library when it first needs it.
PKG_CHECK_MODULES([CURL], [libcurl >= 7.85])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([LIBVIRT], [libvirt >= 9.0 libvirt-qemu])
PKG_CHECK_MODULES([LIBXML2], [libxml-2.0 >= 2.9.14])
PKG_CHECK_MODULES([LZMA], [liblzma])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.37])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 247])
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_LIB([ev], [ev_loop_new], [AC_SUBST([EV_LIBS], [-lev])], [AC_MSG_ERROR([libev is required])])
AC_CHECK_LIB([unistring], [u8_casefold], [AC_SUBST([UNISTRING_LIBS], [-lunistring])],
             [AC_MSG_ERROR([libunistring is required])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_CFLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'])
AC_SUBST([SANITIZER_CFLAGS])

AC_ARG_WITH([systemdsystemunitdir],
            [AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [@<:@PREFIX/lib/systemd/system@:>@])],
            [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_ARG_WITH([udevrulesdir],
            [AS_HELP_STRING([--with-udevrulesdir=DIR], [@<:@PREFIX/lib/udev/rules.d@:>@])],
            [], [with_udevrulesdir='${prefix}/lib/udev/rules.d'])
AC_SUBST([udevrulesdir], [$with_udevrulesdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test "$sysconfdir" != /etc],
      [AC_MSG_WARN([libvirt looks for its hooks in /etc; to install for real, pass --sysconfdir=/etc])])
