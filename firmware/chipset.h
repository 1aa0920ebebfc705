/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Sets what Linux expects of firmware and never sets itself. Linux numbers the buses and assigns the BARs. */
void chipset_init(void);
