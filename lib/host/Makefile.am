# SPDX-License-Identifier: LGPL-2.1-or-later

libnsev_a_SOURCES += \
	lib/host/facts.c lib/host/facts.h \
	lib/host/pools.c lib/host/pools.h \
	lib/host/range.c lib/host/range.h \
	lib/host/settings.c lib/host/settings.h
