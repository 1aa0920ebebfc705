/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* The first part of a sync: makes a domain's claim agree with what libvirt has shown. */
int sync_claim(Core *core, const Uuid *uuid, const DomainInfo *info, Error *error);
