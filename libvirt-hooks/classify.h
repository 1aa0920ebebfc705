/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"

typedef struct DomainClass {
    Uuid uuid;
    bool managed;   /* its metadata has an element in one of nsev's namespaces */
    bool encrypted; /* it may take SEV resources, whoever's it is */
    bool xen;
} DomainClass;

/* Reads XML as libvirt writes it: well formed, in UTF-8, with no character references in namespace names. */
DomainClass classify_domain(const char *xml);
