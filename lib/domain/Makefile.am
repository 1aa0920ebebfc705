# SPDX-License-Identifier: LGPL-2.1-or-later

libdomain_a_SOURCES = \
	lib/domain/additions.c lib/domain/additions.h \
	lib/domain/boot-file.c lib/domain/boot-file.h \
	lib/domain/confinement.c lib/domain/confinement.h \
	lib/domain/domain.c lib/domain/domain.h \
	lib/domain/findings.c lib/domain/findings.h \
	lib/domain/l1-request.c lib/domain/l1-request.h \
	lib/domain/launch-security.c lib/domain/launch-security.h \
	lib/domain/metadata-edit.c lib/domain/metadata-edit.h \
	lib/domain/metadata.c lib/domain/metadata.h \
	lib/domain/qemu-arguments.c lib/domain/qemu-arguments.h \
	lib/domain/rendering.c lib/domain/rendering.h \
	lib/domain/request.c lib/domain/request.h \
	lib/domain/runtime-check.c lib/domain/runtime-check.h \
	lib/domain/size.c lib/domain/size.h \
	lib/domain/tenant-directory.c lib/domain/tenant-directory.h \
	lib/domain/tenant-name.c lib/domain/tenant-name.h
