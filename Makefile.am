# SPDX-License-Identifier: LGPL-2.1-or-later

AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE \
	-DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"' \
	$(JANSSON_CFLAGS) $(LIBVIRT_CFLAGS) $(LIBXML2_CFLAGS) $(SQLITE_CFLAGS) $(SYSTEMD_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes -Wshadow \
	-Wstrict-prototypes -Wundef -Wvla -fstack-protector-strong $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)

noinst_LIBRARIES = libnsev.a libnsevd.a

libnsev_a_SOURCES =
libnsev = libnsev.a $(JANSSON_LIBS) $(LIBXML2_LIBS) $(SYSTEMD_LIBS)

libnsevd_a_SOURCES =
libnsevd = libnsevd.a $(libnsev) $(LIBVIRT_LIBS) $(SQLITE_LIBS) $(EV_LIBS) -lpthread

bin_PROGRAMS = nsevctl
# libvirtd's AppArmor profile lets it run what is in sbin, but not in libexec.
sbin_PROGRAMS = nsevd nsev-hook

nsevd_SOURCES = daemon/nsevd.c
nsevd_LDADD = $(libnsevd)
EXTRA_nsevd_DEPENDENCIES = $(noinst_LIBRARIES)

nsevctl_SOURCES =
nsevctl_LDADD = $(libnsev)
EXTRA_nsevctl_DEPENDENCIES = libnsev.a

# It takes from libnsev.a only files that need nothing but libc, or it would not link.
nsev_hook_SOURCES = libvirt-hooks/nsev-hook.c libvirt-hooks/classify.c libvirt-hooks/classify.h
nsev_hook_LDADD = libnsev.a

policiesdir = $(pkgdatadir)/policies
dist_policies_DATA = policy/private-cloud.json policy/public-cloud.json

dbuspolicydir = $(datadir)/dbus-1/system.d
dbusservicedir = $(datadir)/dbus-1/system-services
dist_dbuspolicy_DATA = units/org.nsev.Manager1.conf
dist_dbusservice_DATA = units/org.nsev.Manager1.service
systemdsystemunit_DATA = units/nsevd.service

units/%: units/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) units && $(SED) -e 's|@sbindir[@]|$(sbindir)|g' $< >$@

hookdir = $(sysconfdir)/libvirt/hooks/qemu.d

install-exec-hook:
	$(MKDIR_P) "$(DESTDIR)$(hookdir)" "$(DESTDIR)$(sysconfdir)/nsev"
	$(LN_S) -f "$(sbindir)/nsev-hook" "$(DESTDIR)$(hookdir)/nsev"

uninstall-hook:
	rm -f "$(DESTDIR)$(hookdir)/nsev"

CLEANFILES = $(systemdsystemunit_DATA)
EXTRA_DIST = COPYING README.md dev docs examples tools units/nsevd.service.in

# Each directory lists its own sources.
include lib/base/Makefile.am
include lib/host/Makefile.am
include lib/domain/Makefile.am
include policy/Makefile.am
include daemon/Makefile.am
include cli/Makefile.am
include tests/unit/Makefile.am
