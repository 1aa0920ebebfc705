/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/* What libvirt gives a domain that names no CPU model. */
#define DEFAULT_CPU_MODEL "qemu64"

/* What libvirt leaves out by default, and an encrypted guest cannot boot without. */
typedef struct NestedNeeds {
    bool acpi;   /* passthrough's firmware has no other way to describe CPUs and devices */
    bool rdrand; /* Linux panics without it under ES and SNP */
} NestedNeeds;

/* Adds what is needed and missing, and takes back what was added and is needed no more. */
void nested_needs_render(Domain *domain, NestedNeeds needs, StringList *changes);
