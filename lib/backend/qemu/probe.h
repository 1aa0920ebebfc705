/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/probe.h"

void kvm_probe(Probe *ret, const ProbeInputs *inputs, const Settings *settings);
