/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/*
 * Judges XML from a caller other than root, as read by domain_parse_request() with the tenant forced. Returns
 * REFUSAL_NOT_AUTHORIZED unless it reaches nothing of the host's but libvirt's networks and the files in the
 * tenant's directory. XML that passes still does once nsev has rendered it and libvirt has stored it.
 *
 * It does no I/O, so it relies on only root being able to put files and links in that directory.
 */
int domain_check_confined(const Domain *domain, const Target *target, Error *error);
