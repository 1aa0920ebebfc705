# SPDX-License-Identifier: LGPL-2.1-or-later

libbackend_a_SOURCES = \
	lib/backend/common/backend.h \
	lib/backend/kyutech/kyutech.c \
	lib/backend/nsev/nsev.c \
	lib/backend/qemu/qemu.c lib/backend/qemu/qemu.h \
	lib/backend/rehearsal/rehearsal.c \
	lib/backend/table.c lib/backend/table.h \
	lib/backend/upstream/upstream.c
