/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/*
 * Opens a file that a domain names, if it is a regular one: opening a device or a pipe could block, or do
 * something. Returns why it cannot be read, or NULL.
 */
const char *domain_file_open(const char *path, int *ret_fd, uint64_t *ret_size);
