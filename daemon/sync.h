/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/*
 * Brings the ledger's view of one domain into line with libvirt's, and renders its definition if that is due.
 * Events and hooks only ever prompt a sync, so none has to arrive, or to arrive in order.
 */
void sync_request(Manager *manager, const Uuid *uuid, AdmissionMode render_mode);

/* The steps that end every operation, and that end it if the sync itself fails. */
int sync_settle(Operation *operation, VirtCall *call);
int sync_give_up(Operation *operation, VirtCall *call);

/* Asks QEMU whether the protection of a claim is in effect, and stores its answer. */
int sync_ask_qemu(Operation *operation, const Guest *guest, Step next);
int sync_store_answer(Operation *operation, const char *reply, Guest *ret);
