# SPDX-License-Identifier: LGPL-2.1-or-later

# Built only by "make bench-programs".
bench_programs = tests/bench/bench tests/bench/empty
EXTRA_PROGRAMS = $(bench_programs) tests/bench/keyed-init
MOSTLYCLEANFILES = $(EXTRA_PROGRAMS)

tests_bench_bench_SOURCES = \
	tests/bench/attestation.c \
	tests/bench/bench.c tests/bench/bench.h \
	tests/bench/clients.c tests/bench/clients.h \
	tests/bench/fragmentation.c \
	tests/bench/launch.c \
	tests/bench/reservations.c \
	tests/bench/vmsa.c
tests_bench_bench_LDADD = tests/unit/libvmsa-swap.a $(libnsevd)
EXTRA_tests_bench_bench_DEPENDENCIES = $(noinst_LIBRARIES)
tests_bench_empty_LDADD =

tests_bench_keyed_init_SOURCES = tests/bench/keyed-agent.c $(init_sources)
tests_bench_keyed_init_CFLAGS = $(nsev_init_CFLAGS)
tests_bench_keyed_init_LDFLAGS = $(nsev_init_LDFLAGS)
tests_bench_keyed_init_LDADD = $(nsev_init_LDADD)

.PHONY: bench-programs
bench-programs: $(bench_programs)
