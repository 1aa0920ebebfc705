# SPDX-License-Identifier: LGPL-2.1-or-later

libledger_a_SOURCES = \
	daemon/ledger/database.c daemon/ledger/database.h \
	daemon/ledger/drained.c daemon/ledger/drained.h \
	daemon/ledger/event-trim.c daemon/ledger/event-trim.h \
	daemon/ledger/events.c daemon/ledger/events.h \
	daemon/ledger/guest.c daemon/ledger/guest.h \
	daemon/ledger/launches.c daemon/ledger/launches.h \
	daemon/ledger/ledger-private.h \
	daemon/ledger/ledger.c daemon/ledger/ledger.h \
	daemon/ledger/open.c daemon/ledger/open.h \
	daemon/ledger/schema.c daemon/ledger/schema.h \
	daemon/ledger/usage.c daemon/ledger/usage.h

libcore_a_SOURCES = \
	daemon/core/call.h \
	daemon/core/caller.c daemon/core/caller.h \
	daemon/core/candidate.c daemon/core/candidate.h \
	daemon/core/core.h \
	daemon/core/drain.c daemon/core/drain.h \
	daemon/core/event-log.c daemon/core/event-log.h \
	daemon/core/evidence.c daemon/core/evidence.h \
	daemon/core/hooks.c daemon/core/hooks.h \
	daemon/core/host.c daemon/core/host.h \
	daemon/core/job-adopt.c daemon/core/job-adopt.h \
	daemon/core/job-autostart.c daemon/core/job-autostart.h \
	daemon/core/job-console.c daemon/core/job-console.h \
	daemon/core/job-inject.c daemon/core/job-inject.h \
	daemon/core/job-reboot.c daemon/core/job-reboot.h \
	daemon/core/job-start.c daemon/core/job-start.h \
	daemon/core/job-stop.c daemon/core/job-stop.h \
	daemon/core/job.c daemon/core/job.h \
	daemon/core/launch-record.c daemon/core/launch-record.h \
	daemon/core/launch.c daemon/core/launch.h \
	daemon/core/lifecycle.c daemon/core/lifecycle.h \
	daemon/core/log.c daemon/core/log.h \
	daemon/core/preflight.c daemon/core/preflight.h \
	daemon/core/reconcile.c daemon/core/reconcile.h \
	daemon/core/reservation.c daemon/core/reservation.h \
	daemon/core/runtime-check.c daemon/core/runtime-check.h \
	daemon/core/runtime-files.c daemon/core/runtime-files.h \
	daemon/core/setup.c daemon/core/setup.h \
	daemon/core/status.c daemon/core/status.h \
	daemon/core/submission.c daemon/core/submission.h \
	daemon/core/sync-claim.c daemon/core/sync-claim.h \
	daemon/core/sync.c daemon/core/sync.h \
	daemon/core/task.c daemon/core/task.h \
	daemon/core/tenant-files.c daemon/core/tenant-files.h \
	daemon/core/undrain.c daemon/core/undrain.h \
	daemon/core/uploads.c daemon/core/uploads.h

libworker_a_SOURCES = \
	daemon/libvirt/channel.c daemon/libvirt/channel.h \
	daemon/libvirt/connection.c daemon/libvirt/connection.h \
	daemon/libvirt/definition-watch.c daemon/libvirt/definition-watch.h \
	daemon/libvirt/failure.c daemon/libvirt/failure.h \
	daemon/libvirt/verbs.c daemon/libvirt/verbs.h \
	daemon/libvirt/worker.c daemon/libvirt/worker.h

libhook_a_SOURCES = \
	daemon/hook/server.c daemon/hook/server.h

libbus_a_SOURCES = \
	daemon/bus/connection.c daemon/bus/connection.h \
	daemon/bus/files.c \
	daemon/bus/gate.c daemon/bus/gate.h \
	daemon/bus/guests.c daemon/bus/handlers.h \
	daemon/bus/host.c \
	daemon/bus/launches.c \
	daemon/bus/listing.c \
	daemon/bus/methods.c \
	daemon/bus/objects.c daemon/bus/objects.h \
	daemon/bus/request.c daemon/bus/request.h \
	daemon/bus/status.c \
	daemon/bus/tenants.c \
	daemon/bus/writer.c daemon/bus/writer.h

nsevd_SOURCES = daemon/nsevd.c
