# SPDX-License-Identifier: LGPL-2.1-or-later

libhost_a_SOURCES = \
	lib/host/backend.h \
	lib/host/capabilities.c lib/host/capabilities.h \
	lib/host/cpu-features.c lib/host/cpu-features.h \
	lib/host/fact-value.c lib/host/fact-value.h \
	lib/host/facts.c lib/host/facts.h \
	lib/host/kernel-log.c lib/host/kernel-log.h \
	lib/host/nested.c lib/host/nested.h \
	lib/host/pools.c lib/host/pools.h \
	lib/host/probe.c lib/host/probe.h \
	lib/host/range.c lib/host/range.h \
	lib/host/readings.c lib/host/readings.h \
	lib/host/requirements.c lib/host/requirements.h \
	lib/host/settings.c lib/host/settings.h \
	lib/host/storage.c lib/host/storage.h \
	lib/host/sysroot.c lib/host/sysroot.h \
	lib/host/target.h
