/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/xml.h"

/* libvirt reads the devices of every <devices>. */
#define FOREACH_DEVICE(device, root) \
    FOREACH_CHILD (_devices, root)   \
        FOREACH_CHILD (device, xml_is(_devices, "devices") ? _devices : NULL)

typedef struct DomainSize {
    /* The most that the guest can reach, hot-plug included. */
    uint64_t memory_kib;
    uint64_t memory_mib; /* as QEMU is given it: each NUMA cell and module rounded up */
    uint64_t vcpus;

    uint64_t hard_limit_kib; /* 0 if there is none */
    xmlNode *huge_pages;
    uint64_t page_kib;       /* the largest that it names, or 0 for the host's default */
    xmlNode *memory_hotplug; /* the first element that allows it, if any */
    xmlNode *vcpu_hotplug;
} DomainSize;

/* Follows libvirt's virDomainDefPostParseMemory() and qemuDomainAlignMemorySizes(). */
int domain_size_read(xmlNode *root, DomainSize *ret, Error *error);

/* Reads an attribute, or with NULL the text. Also trims it in the XML, as libvirt refuses white space. */
int xml_read_number(xmlNode *node, const char *attribute, int base, uint64_t max, uint64_t *ret,
                    Error *error);
