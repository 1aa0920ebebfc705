/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "guest/grant.h"
#include "guest/progress.h"

/* Puts the system together from the image and the data disk, and makes it this process's root. */
int root_enter(const Grant *grant, Progress *progress, Error *error);

/* Makes the mount point, if it is missing. */
int mount_at(const char *source, const char *point, const char *type, unsigned long flags,
             const char *options, Error *error);
