# SPDX-License-Identifier: LGPL-2.1-or-later

libbackend_a_SOURCES = \
	lib/backend/kyutech/kyutech.c \
	lib/backend/nsev/nsev.c \
	lib/backend/qemu/check/allow-list.c lib/backend/qemu/check/allow-list.h \
	lib/backend/qemu/check/boot.c \
	lib/backend/qemu/check/check.c lib/backend/qemu/check/check.h \
	lib/backend/qemu/check/compat.c lib/backend/qemu/check/compat.h \
	lib/backend/qemu/check/confinement.c lib/backend/qemu/check/confinement.h \
	lib/backend/qemu/check/devices.c \
	lib/backend/qemu/check/kernel-mark.c \
	lib/backend/qemu/check/l1.c \
	lib/backend/qemu/check/machine.c \
	lib/backend/qemu/check/security.c \
	lib/backend/qemu/log.c lib/backend/qemu/log.h \
	lib/backend/qemu/observe.c lib/backend/qemu/observe.h \
	lib/backend/qemu/probe.c lib/backend/qemu/probe.h \
	lib/backend/qemu/qemu.c lib/backend/qemu/qemu.h \
	lib/backend/qemu/render/arguments.c lib/backend/qemu/render/arguments.h \
	lib/backend/qemu/render/defaults.c lib/backend/qemu/render/defaults.h \
	lib/backend/qemu/render/render-defaults.c \
	lib/backend/qemu/render/render-firmware.c \
	lib/backend/qemu/render/render-step.h \
	lib/backend/qemu/render/render.c lib/backend/qemu/render/render.h \
	lib/backend/qemu/render/unrender.c \
	lib/backend/rehearsal/rehearsal.c lib/backend/rehearsal/rehearsal.h \
	lib/backend/table.c lib/backend/table.h \
	lib/backend/upstream/upstream.c \
	lib/backend/xen/allow-list.c \
	lib/backend/xen/check.c \
	lib/backend/xen/observe.c \
	lib/backend/xen/probe.c \
	lib/backend/xen/xen.c lib/backend/xen/members.h
