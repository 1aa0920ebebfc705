/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/* Elements that rendering adds while a guest needs them, and takes back once it does not. */

/* What libvirt gives a domain that names no CPU model. */
#define DEFAULT_CPU_MODEL "qemu64"

typedef struct GuestNeeds {
    const char *why_locked; /* NULL if its memory need not be locked */
    bool acpi;              /* passthrough's firmware has no other way to describe CPUs and devices */
    bool rdrand;            /* Linux panics without it under ES and SNP */
} GuestNeeds;

void guest_needs_render(Domain *domain, GuestNeeds needs, StringList *changes);

/* An L1's huge pages and address windows. The rest of its request becomes QEMU arguments. */
int l1_render(Domain *domain, const L1Request *request, StringList *changes);
/* The kernel's command line, with the request's windows in place of any that were rendered before. */
char *l1_command_line(const Domain *domain, const L1Request *request);
