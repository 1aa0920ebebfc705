# SPDX-License-Identifier: LGPL-2.1-or-later

hook_client_sources = libvirt-hooks/client.c libvirt-hooks/client.h

# It takes from libbase.a only files that need nothing but libc, or it would not link.
nsev_hook_SOURCES = libvirt-hooks/nsev-hook.c libvirt-hooks/classify.c libvirt-hooks/classify.h \
	$(hook_client_sources)
nsev_hook_LDADD = libbase.a

# It runs inside libvirtd, so it has no sanitizer, and no jansson, whose names clash with those of libvirt's json-c.
filterdir = $(pkglibdir)
filter_PROGRAMS = libnsev-filter.so
libnsev_filter_so_SOURCES = libvirt-hooks/filter.c libvirt-hooks/filter.h libvirt-hooks/filter-metadata.c \
	libvirt-hooks/filter-memory.c \
	$(hook_client_sources) \
	lib/base/choice.c lib/base/error.c lib/base/file.c lib/base/input.c \
	lib/base/string-list.c lib/base/text.c lib/base/xml-scan.c lib/domain/metadata.c \
	lib/domain/metadata-edit.c lib/domain/request.c lib/base/xml.c lib/base/pattern.c \
	lib/base/program.c lib/host/storage.c lib/host/sysroot.c
libnsev_filter_so_CFLAGS = $(plain_cflags) -fPIC -fvisibility=hidden
libnsev_filter_so_LDFLAGS = -shared -Wl,-z,defs
libnsev_filter_so_LDADD = $(LIBVIRT_LIBS) $(LIBXML2_LIBS)
