/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/host/doctor-report.h"

/* The CPU, the kernel, the devices and libvirt's view of them. */
void doctor_check_platform(Doctor *doctor);
/* The firmware images, the emulators, the devices that libvirt lets them open, the hook and the filter. */
void doctor_check_installation(Doctor *doctor);
/* In an encrypted L1: whether it gets reports, and whether L0 may debug it, or read its swap or ledger. */
void doctor_check_trust(Doctor *doctor);
/* Through nsevd: whether each guest has what it asked for, and whether it would start again. */
void doctor_check_guests(Doctor *doctor);
