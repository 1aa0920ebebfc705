# SPDX-License-Identifier: LGPL-2.1-or-later

libdomain_a_SOURCES = \
	lib/domain/additions.c lib/domain/additions.h \
	lib/domain/allow-list.c lib/domain/allow-list.h \
	lib/domain/confinement.c lib/domain/confinement.h \
	lib/domain/defaults.c lib/domain/defaults.h \
	lib/domain/domain.c lib/domain/domain.h \
	lib/domain/l1-request.c lib/domain/l1-request.h \
	lib/domain/launch-security.c lib/domain/launch-security.h \
	lib/domain/metadata.c lib/domain/metadata.h \
	lib/domain/qemu-arguments.c lib/domain/qemu-arguments.h \
	lib/domain/render-defaults.c \
	lib/domain/render-firmware.c \
	lib/domain/render-step.h \
	lib/domain/render.c lib/domain/render.h \
	lib/domain/rendering.h \
	lib/domain/request.c lib/domain/request.h \
	lib/domain/runtime-check.c lib/domain/runtime-check.h \
	lib/domain/size.c lib/domain/size.h \
	lib/domain/tenant-name.c lib/domain/tenant-name.h \
	lib/domain/unrender.c lib/domain/unrender.h
