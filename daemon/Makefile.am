# SPDX-License-Identifier: LGPL-2.1-or-later

libnsevd_a_SOURCES += \
	daemon/bus/guest-object.c \
	daemon/bus/link.c daemon/bus/link.h \
	daemon/bus/manager-object.c \
	daemon/bus/objects.h \
	daemon/bus/reply.c daemon/bus/reply.h \
	daemon/guest.c daemon/guest.h \
	daemon/hook-server.c daemon/hook-server.h \
	daemon/job-start.c \
	daemon/job-stop.c \
	daemon/job.c daemon/job.h \
	daemon/launch.c daemon/launch.h \
	daemon/ledger/database.c daemon/ledger/database.h \
	daemon/ledger/ledger.c daemon/ledger/ledger.h \
	daemon/ledger/schema.c daemon/ledger/schema.h \
	daemon/log.c daemon/log.h \
	daemon/manager.c daemon/manager.h \
	daemon/operation.c daemon/operation.h \
	daemon/reconcile.c daemon/reconcile.h \
	daemon/status.c daemon/status.h \
	daemon/sync.c daemon/sync.h \
	daemon/virt/call.c daemon/virt/call.h \
	daemon/virt/worker.c daemon/virt/worker.h
