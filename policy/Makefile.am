# SPDX-License-Identifier: LGPL-2.1-or-later

libpolicy_a_SOURCES = \
	policy/admission.c policy/admission.h \
	policy/decide.c policy/decide.h \
	policy/limits.c policy/limits.h \
	policy/patterns.c policy/patterns.h \
	policy/protection.c policy/protection.h \
	policy/rules.c policy/rules.h
