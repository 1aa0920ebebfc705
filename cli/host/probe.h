/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/host/probe.h"

/* A group of options that describe another host. --sysroot is one of them. */
extern Option probe_options, sysroot_option;

/* Probes the host that the options describe, or this one. `libvirt_error` says why libvirt gave no answer. */
int probe_from_options(const Settings *settings, Probe *ret, Error *libvirt_error, Error *error);
