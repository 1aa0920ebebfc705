# SPDX-License-Identifier: LGPL-2.1-or-later

nsevctl_SOURCES += \
	cli/command-line.c cli/command-line.h \
	cli/nsevctl.c \
	cli/common/client.c cli/common/client.h \
	cli/common/command.h \
	cli/common/describe.c cli/common/describe.h \
	cli/common/interrupt.c cli/common/interrupt.h \
	cli/common/option.c cli/common/option.h \
	cli/common/output.c cli/common/output.h \
	cli/common/shared-options.c cli/common/shared-options.h \
	cli/common/table.c cli/common/table.h \
	cli/common/usage.c cli/common/usage.h \
	cli/deploy/attest.c cli/deploy/attest.h \
	cli/deploy/deploy.c \
	cli/deploy/deployment.c cli/deploy/deployment.h \
	cli/deploy/domain.c cli/deploy/domain.h \
	cli/deploy/image.c cli/deploy/image.h \
	cli/deploy/image-build.c \
	cli/deploy/remembered.c cli/deploy/remembered.h \
	cli/deploy/ssh.c cli/deploy/ssh.h \
	cli/deploy/store.c cli/deploy/store.h \
	cli/deploy/transfer.c cli/deploy/transfer.h \
	cli/deploy/unlock.c \
	cli/deploy/unlocking.c cli/deploy/unlocking.h \
	cli/deploy/watch.c cli/deploy/watch.h \
	cli/guests/adopt.c \
	cli/guests/console.c \
	cli/guests/launch.c \
	cli/guests/lifecycle.c \
	cli/guests/plan.c \
	cli/guests/status.c \
	cli/guests/temporary-guest.c cli/guests/temporary-guest.h \
	cli/host/capacity.c \
	cli/host/diagnostics.c \
	cli/host/doctor.c \
	cli/host/doctor-guests.c \
	cli/host/doctor-installation.c \
	cli/host/doctor-platform.c \
	cli/host/doctor-report.c cli/host/doctor-report.h \
	cli/host/doctor-trust.c \
	cli/host/doctor-xen.c \
	cli/host/export.c \
	cli/host/exposition.c cli/host/exposition.h \
	cli/host/libvirt-query.c cli/host/libvirt-query.h \
	cli/host/maintenance.c \
	cli/host/metrics.c cli/host/metrics.h \
	cli/host/policy.c \
	cli/host/probe.c cli/host/probe.h \
	cli/host/selftest.c cli/host/selftest.h \
	cli/perf/compare.c \
	cli/perf/comparison.c cli/perf/comparison.h \
	cli/perf/exit-meter.c cli/perf/exit-meter.h \
	cli/perf/exit-trace.c cli/perf/exit-trace.h \
	cli/perf/exits.c \
	cli/tenant/certificates.c cli/tenant/certificates.h \
	cli/tenant/checks.c cli/tenant/checks.h \
	cli/tenant/expectation.c cli/tenant/expectation.h \
	cli/tenant/report-options.c cli/tenant/report-options.h \
	cli/tenant/session.c \
	cli/tenant/verification.c cli/tenant/verification.h \
	cli/tenant/verify.c

# ASan looks up the XDR functions at start-up. If libvirt is the first to load them, its calls go to NULL.
xdr_at_start = -Wl,--push-state,--no-as-needed,-l:libtirpc.so.3,--pop-state
nsevctl_LDFLAGS = $(if $(SANITIZER_CFLAGS),$(xdr_at_start))
