/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"
#include "lib/host/probe.h"

#define OPTIONS_PROBE                                                                      \
    (OPTION_BIT(OPTION_SETTINGS) | OPTION_BIT(OPTION_SYSROOT) | OPTION_BIT(OPTION_CPUID) | \
     OPTION_BIT(OPTION_DOMCAPS) | OPTION_BIT(OPTION_LIBVIRT_VERSION))

/* Probes what the options name, or else this machine. `silence` takes the reason if libvirt gave no answer.
 */
int probe_from_arguments(const Arguments *arguments, const Settings *settings, Probe *ret, Error *silence,
                         Error *error);

int command_probe(const Arguments *arguments, json_t **ret, Error *error);
void print_probe(json_t *result);
