# SPDX-License-Identifier: LGPL-2.1-or-later

nsevctl_SOURCES += \
	cli/arguments.c cli/arguments.h \
	cli/client.c cli/client.h \
	cli/command-adopt.c \
	cli/command-capacity.c \
	cli/command-compare.c \
	cli/command-cordon.c \
	cli/command-doctor.c \
	cli/command-events.c \
	cli/command-exits.c \
	cli/command-export.c \
	cli/command-guest.c \
	cli/command-host.c cli/command-host.h \
	cli/command-launch.c \
	cli/command-measure.c \
	cli/command-plan.c \
	cli/command-policy.c \
	cli/command-probe.c \
	cli/command-report.c \
	cli/command-reserve.c \
	cli/command-session.c \
	cli/command-status.c \
	cli/command-verify.c \
	cli/commands.h \
	cli/comparison-chart.c \
	cli/comparison.c cli/comparison.h \
	cli/demands.c cli/demands.h \
	cli/describe.c cli/describe.h \
	cli/doctor-guests.c \
	cli/doctor-installation.c \
	cli/doctor-platform.c \
	cli/doctor-trust.c \
	cli/doctor.c cli/doctor.h \
	cli/evidence.c cli/evidence.h \
	cli/exit-meter.c cli/exit-meter.h \
	cli/exit-trace.c cli/exit-trace.h \
	cli/interrupt.c cli/interrupt.h \
	cli/libvirt-query.c cli/libvirt-query.h \
	cli/nsevctl.c \
	cli/output.c cli/output.h \
	cli/selftest.c cli/selftest.h \
	cli/support.c cli/support.h \
	cli/table.c cli/table.h \
	cli/tenant.c cli/tenant.h \
	cli/trial.c cli/trial.h
