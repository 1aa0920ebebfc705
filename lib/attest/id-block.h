/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

#define ID_SIZE 16

/* What an SNP launch's ID block puts in its reports. Zeroed, it says nothing of any field. */
typedef struct IdFields {
    bool has_id_key, has_author_key, has_family, has_image;
    uint8_t id_key[SHA384_SIZE], author_key[SHA384_SIZE]; /* their digests */
    uint8_t family[ID_SIZE], image[ID_SIZE];
    bool has_svn;
    uint64_t svn_min, svn_max;
} IdFields;

/* From <launchSecurity>, which may be NULL, or else from the domain's own QEMU arguments. */
int id_fields_from_domain(const Domain *domain, xmlNode *security, IdFields *ret, Error *error);
