/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/hook-protocol.h"

/* The way to nsevd from inside libvirt, for the hook and the filter. It needs only libc. */

/*
 * Gives nsevd's answer, which begins with its verdict. Fails with -ETIMEDOUT after the hook's timeout, and
 * with another errno if nsevd is not there.
 */
int hook_ask(HookEvent event, const Uuid *uuid, const char *xml, char **ret_answer);
/* Ends the sentence "nsevd ...", for a failure of hook_ask(). */
const char *hook_describe_silence(int r);

/* Never waits. If the message is lost, nsevd learns the same from libvirt. */
void hook_tell(HookEvent event, const Uuid *uuid);
