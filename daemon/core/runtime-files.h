/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/blob.h"

/* Files under /run about running guests. They survive the loss of nsevd or its ledger, but not a reboot. */

/* An SNP passthrough guest's address ranges, which QEMU reads, and the stamp of the files that it boots. */
int range_file_write(Core *core, const Uuid *uuid, const RangeSet *ranges, const HexText *stamp,
                     Error *error);
/* Without a file, both come back empty. */
bool range_file_parse(const char *text, RangeSet *ret);
void range_file_read(Core *core, const Uuid *uuid, RangeSet *ret_ranges, HexText *ret_stamp);
int range_file_remove(Core *core, const Uuid *uuid, Error *error);
int range_file_list(Core *core, StringList *uuids, Error *error);

/* Records the time of the newest event at each launch. A ledger that lacks that event is an old backup. */
int launch_mark_write(Core *core, Error *error);
uint64_t launch_mark_read(Core *core);

/* Writes only if the text differs, so that nsevd can start on a full disk. NULL removes the file. */
int state_file_update(const char *directory, const char *name, const char *text, Error *error);
