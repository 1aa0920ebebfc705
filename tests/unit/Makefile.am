# SPDX-License-Identifier: LGPL-2.1-or-later

if HAVE_CMOCKA
check_PROGRAMS += \
	tests/unit/test-attest \
	tests/unit/test-domain-confinement \
	tests/unit/test-domain-live \
	tests/unit/test-domain-unrender \
	tests/unit/test-classify \
	tests/unit/test-ledger \
	tests/unit/test-placement \
	tests/unit/test-policy \
	tests/unit/test-pools \
	tests/unit/test-qemu-arguments
endif

include tests/fuzz/Makefile.am

TESTS = $(check_PROGRAMS)
AM_TESTS_ENVIRONMENT = export NSEV_SOURCE='$(abs_top_srcdir)';

# Each test is built from the file of its own name.
LDADD = $(libnsevd) $(CMOCKA_LIBS)
tests_unit_test_classify_SOURCES = tests/unit/test-classify.c libvirt-hooks/classify.c

EXTRA_DIST += setup.cfg tests/faults tests/system tests/unit/test-domain.h tests/unit/testing.h
