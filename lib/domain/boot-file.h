/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/findings.h"

/* What the compatibility checks read of the files that a domain boots. */

/*
 * Opens a file that a domain names, if it is a regular one: opening a device or a pipe could block, or do
 * something. Returns why it cannot be read, or NULL.
 */
const char *domain_file_open(Findings *findings, const char *path, int *ret_fd, uint64_t *ret_size);

/* The bit of xloadflags by which a kernel says that it can share its hypervisor's key. */
typedef struct KernelMark {
    unsigned bit;
    const char *purpose; /* what it is marked for */
    const char *fate;    /* what any other kernel would do */
    const char *options; /* that give it the mark */
} KernelMark;

typedef struct KernelHeader {
    uint64_t preferred_address;
    uint64_t init_size;
} KernelHeader;

/* Reports a kernel without the mark. Returns whether it has seen the mark, and only then sets `ret_header`.
 */
bool kernel_check_mark(const Domain *domain, const Target *target, const KernelMark *mark,
                       Compatibility *compatibility, KernelHeader *ret_header);
