# SPDX-License-Identifier: LGPL-2.1-or-later

libcompat_a_SOURCES = \
	lib/compat/boot.c \
	lib/compat/check.c lib/compat/check.h \
	lib/compat/compat.c lib/compat/compat.h \
	lib/compat/devices.c \
	lib/compat/findings.c lib/compat/findings.h \
	lib/compat/kernel-mark.c \
	lib/compat/l1.c \
	lib/compat/machine.c \
	lib/compat/security.c
