/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"

/*
 * Refuses firmware that is known to boot other programs than the kernel whose hash it was given.
 * Firmware that passes may still have holes that leave no such trace.
 */
int firmware_refuse_known_holes(const char *source, const Blob *image, Error *error);
