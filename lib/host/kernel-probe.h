/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/readings.h"

KernelFacts kernel_probe(const char *sysroot, const HostReadings *readings);
