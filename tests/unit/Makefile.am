# SPDX-License-Identifier: LGPL-2.1-or-later

if HAVE_CMOCKA
check_PROGRAMS += \
	tests/unit/test-attest \
	tests/unit/test-domain-confinement \
	tests/unit/test-domain-live \
	tests/unit/test-domain-scaling \
	tests/unit/test-domain-unrender \
	tests/unit/test-domain-xen \
	tests/unit/test-backends \
	tests/unit/test-classify \
	tests/unit/test-comparison \
	tests/unit/test-runtime-check \
	tests/unit/test-exits \
	tests/unit/test-guest-device \
	tests/unit/test-kernel-log \
	tests/unit/test-ledger \
	tests/unit/test-lifecycle \
	tests/unit/test-names \
	tests/unit/test-placement \
	tests/unit/test-policy \
	tests/unit/test-pools \
	tests/unit/test-vmsa-swap
endif

include tests/fuzz/Makefile.am

TESTS = $(check_PROGRAMS)
AM_TESTS_ENVIRONMENT = export NSEV_SOURCE='$(abs_top_srcdir)';

# Each test is built from the file of its own name.
LDADD = $(libnsevd) $(CMOCKA_LIBS)
tests_unit_test_classify_SOURCES = tests/unit/test-classify.c libvirt-hooks/classify.c
tests_unit_test_comparison_SOURCES = tests/unit/test-comparison.c cli/common/client.c cli/common/output.c \
	cli/common/shared-options.c cli/common/table.c cli/guests/temporary-guest.c \
	cli/perf/comparison.c
tests_unit_test_comparison_LDADD = $(LDADD) -lm
tests_unit_test_exits_SOURCES = tests/unit/test-exits.c cli/perf/exit-meter.c cli/perf/exit-trace.c
tests_unit_test_lifecycle_SOURCES = tests/unit/test-lifecycle.c tests/unit/model/clock.c tests/unit/model/clock.h \
	tests/unit/model/host.c tests/unit/model/host.h
# It links neither libvirt nor libev.
tests_unit_test_lifecycle_LDADD = libcore.a libledger.a $(libnsev) $(SQLITE_LIBS) $(CMOCKA_LIBS)
tests_unit_test_lifecycle_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=ev_timer_start,--wrap=ev_timer_stop,--wrap=ev_timer_remaining
tests_unit_test_guest_device_LDFLAGS = -Wl,--wrap=open,--wrap=ioctl
tests_unit_test_vmsa_swap_LDADD = tests/unit/libvmsa-swap.a $(LDADD)

# The kernel's VMSA repair, taken from its patch and built, as there, without vector registers.
vmsa_swap_patch = $(wildcard $(srcdir)/kernel-patches/*reload-a-VMSA*)
vmsa_swap_files = tests/unit/vmsa_swap.c tests/unit/vmsa_swap.h
EXTRA_LIBRARIES = tests/unit/libvmsa-swap.a
nodist_tests_unit_libvmsa_swap_a_SOURCES = tests/unit/vmsa_swap.c
tests_unit_libvmsa_swap_a_CFLAGS = $(AM_CFLAGS) -mgeneral-regs-only -fno-strict-aliasing
CLEANFILES += $(EXTRA_LIBRARIES) $(vmsa_swap_files)

tests/unit/vmsa_swap.c: tests/unit/vmsa_swap.h
$(vmsa_swap_files): $(vmsa_swap_patch) tests/unit/new-file.awk
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		$(AWK) -v name=$(@F) -f $(srcdir)/tests/unit/new-file.awk "$(vmsa_swap_patch)" </dev/null >$@.new && \
		mv $@.new $@
