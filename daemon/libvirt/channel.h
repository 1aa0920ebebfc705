/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>

#include "daemon/core/call.h"

/* Sends a line over the guest's channel, and waits a few seconds for its answer. */
int channel_ask(virDomainPtr domain, GuestQuestion *question, Error *error);
