# SPDX-License-Identifier: LGPL-2.1-or-later

libnsevd_a_SOURCES += \
	daemon/audit.c daemon/audit.h \
	daemon/bus/authorize.c daemon/bus/authorize.h \
	daemon/bus/errand.c daemon/bus/errand.h \
	daemon/bus/guest-object.c \
	daemon/bus/link.c daemon/bus/link.h \
	daemon/bus/manager-object.c \
	daemon/bus/methods-domain.c \
	daemon/bus/methods-evidence.c \
	daemon/bus/methods-forecast.c \
	daemon/bus/methods-guest.c \
	daemon/bus/methods-host.c \
	daemon/bus/methods-launch.c \
	daemon/bus/methods-status.c \
	daemon/bus/methods.h \
	daemon/bus/objects.h \
	daemon/bus/reply.c daemon/bus/reply.h \
	daemon/caller.c daemon/caller.h \
	daemon/definition-watch.c daemon/definition-watch.h \
	daemon/guest.c daemon/guest.h \
	daemon/hook-server.c daemon/hook-server.h \
	daemon/host.c daemon/host.h \
	daemon/intake.c daemon/intake.h \
	daemon/job-adopt.c \
	daemon/job-inject.c \
	daemon/job-relaunch.c \
	daemon/job-start.c \
	daemon/job-stop.c \
	daemon/job.c daemon/job.h \
	daemon/launch-record.c daemon/launch-record.h \
	daemon/launch.c daemon/launch.h \
	daemon/ledger/backup.c daemon/ledger/backup.h \
	daemon/ledger/database.c daemon/ledger/database.h \
	daemon/ledger/effects.c daemon/ledger/effects.h \
	daemon/ledger/launches.c daemon/ledger/launches.h \
	daemon/ledger/ledger-private.h \
	daemon/ledger/ledger.c daemon/ledger/ledger.h \
	daemon/ledger/open.c \
	daemon/ledger/schema.c daemon/ledger/schema.h \
	daemon/ledger/trail.c daemon/ledger/trail.h \
	daemon/ledger/usage.c \
	daemon/log.c daemon/log.h \
	daemon/manager.c daemon/manager.h \
	daemon/observe.c daemon/observe.h \
	daemon/operation.c daemon/operation.h \
	daemon/qemu-log.c daemon/qemu-log.h \
	daemon/reconcile.c daemon/reconcile.h \
	daemon/reservation.c daemon/reservation.h \
	daemon/status-trail.c \
	daemon/status.c daemon/status.h \
	daemon/sync.c daemon/sync.h \
	daemon/virt/attestation.c daemon/virt/attestation.h \
	daemon/virt/call.c daemon/virt/call.h \
	daemon/virt/l1-report.c daemon/virt/l1-report.h \
	daemon/virt/worker.c daemon/virt/worker.h
