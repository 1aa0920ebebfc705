# SPDX-License-Identifier: LGPL-2.1-or-later

libpolicy_a_SOURCES = \
	policy/admission.c policy/admission.h \
	policy/decide.c policy/decide.h \
	policy/protection.c policy/protection.h \
	policy/rules.c policy/rules.h
