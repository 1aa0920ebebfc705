/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/deployment.h"
#include "cli/deploy/image.h"

/* Describes a deployment's launch to the host and to the guest. */

typedef struct Shape {
    bool passthrough, l1;
    uint64_t memory_mib, vcpus, disk_mib;
    uint64_t asids, window_mib;
} Shape;

/* Refuses options that do not fit each other, or the image. */
int shape_from_options(const Image *image, Shape *ret, Error *error);

/*
 * Sets the record's "initdata" and "xml". It needs its keys and its "files". Each of those is on the host at
 * `prefix` and its name.
 */
int domain_describe(Deployment *deployment, const Image *image, const Shape *shape, const char *prefix,
                    Error *error);
