/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/findings.h"
#include "lib/domain/rendering.h"
#include "lib/host/probe.h"

/* The members of Xen's row. lib/host/backend.h says what each does. */

void xen_find_own_variant(Probe *probe, const ProbeInputs *inputs);
void xen_probe(Probe *probe, const ProbeInputs *inputs, const Settings *settings);

int xen_check(const Domain *domain, const Target *target, Compatibility *ret);
int xen_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                           StringList *ret_problems);
int xen_check_confined(const Domain *domain, const Target *target, Error *error);

int xen_confirm(Inquiry *inquiry);
int xen_observe(Inquiry *inquiry);
int xen_has_run(Inquiry *inquiry);
int xen_holds_terminal(Inquiry *inquiry);

/* For each of Xen's tools. They make a hypercall or two, and wait for no guest. */
#define XEN_TOOL_TIMEOUT_SEC 10

/* A node of Xen's hypfs, or NULL. A recording has it under /xen/hypfs. */
char *hypfs_read(const char *sysroot, const char *path);
