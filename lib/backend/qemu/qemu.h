/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/qemu/check/compat.h"
#include "lib/backend/qemu/check/confinement.h"
#include "lib/backend/qemu/log.h"
#include "lib/backend/qemu/observe.h"
#include "lib/backend/qemu/probe.h"
#include "lib/backend/qemu/render/arguments.h"
#include "lib/backend/qemu/render/render.h"
#include "lib/base/paths.h"

extern const LibvirtDriver qemu_driver;
extern const QemuHypervisor kvm_hypervisor;

Choice qemu_read_choice(const Domain *domain, const Target *target);
int qemu_has_run(Inquiry *inquiry);
int qemu_holds_terminal(Inquiry *inquiry);

/* The members of a Hypervisor that are the same however QEMU runs its guests. */
#define QEMU_MEMBERS                                                                                       \
    .driver = &qemu_driver, .check = domain_check_compat, .check_live_devices = domain_check_live_devices, \
    .check_confined = domain_check_confined, .render = domain_render, .unrender = domain_unrender,         \
    .read_choice = qemu_read_choice, .observe = qemu_observe, .first_error = qemu_log_first_error,         \
    .has_run = qemu_has_run, .holds_terminal = qemu_holds_terminal
