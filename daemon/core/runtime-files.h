/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/blob.h"

/* What nsevd keeps under /run about running guests. It outlives nsevd and its ledger, but no boot. */

/* An SNP passthrough guest's address ranges, which QEMU reads, and the stamp of the files that it boots. */
int range_file_write(Core *core, const Uuid *uuid, const RangeSet *ranges, const HexText *stamp,
                     Error *error);
/* Without a file, both come back empty. */
bool range_file_parse(const char *text, RangeSet *ret);
void range_file_read(Core *core, const Uuid *uuid, RangeSet *ret_ranges, HexText *ret_stamp);
int range_file_remove(Core *core, const Uuid *uuid, Error *error);
int range_file_list(Core *core, StringList *uuids, Error *error);

/* The time of the last event as of the latest launch. A ledger that lacks that event is from a backup. */
int launch_mark_write(Core *core, Error *error);
uint64_t launch_mark_read(Core *core);

/* Writes only a change, so that a full disk does not keep nsevd from starting. NULL removes the file. */
int state_file_update(const char *directory, const char *name, const char *text, Error *error);
