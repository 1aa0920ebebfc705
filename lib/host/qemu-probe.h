/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/capabilities.h"

/*
 * Runs the emulator without a machine, unless `earlier`, which may be NULL, has the answers of the same one.
 * Under a sysroot nothing is run, and the file EMULATOR.qmp holds the answers.
 */
QemuFacts qemu_probe(const char *sysroot, const char *emulator, const QemuFacts *earlier);
