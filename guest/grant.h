/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/unlock.h"
#include "lib/base/guest-channel.h"

/* What the tenant sends to an attested guest. */
typedef struct Grant {
    DiskKey key;
    bool may_format;
    char hostname[64];
    char authorized_keys[CHANNEL_TEXT_MAX];
} Grant;

/* Takes the text of a box, from anybody. Accepts only the settings and the key that the launch is bound to.
 */
int grant_read(const char *text, Grant *ret, Error *error);

/* The value of a parameter on the kernel's command line, or "". `name` ends with its equals sign. */
ShortText kernel_parameter(const char *name);
