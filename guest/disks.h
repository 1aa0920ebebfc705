/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "guest/mapper.h"
#include "lib/attest/unlock.h"

/*
 * Opens the guest's two disks. Their ciphers and the root's hash come from measured code and the measured
 * command line, so there is no LUKS or verity header for the host to choose.
 */

int disks_open_root(const DiskKey *key, Mapping *ret, Error *error);
/* Unless it `may_format`, a disk that has never been used is refused. */
int disks_open_data(const DiskKey *key, bool may_format, Mapping *ret, Error *error);

bool disks_has_file_system(const Mapping *data);
