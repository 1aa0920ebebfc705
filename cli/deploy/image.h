/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/store.h"

/* An image that 'nsevctl image build' has made: a directory of files, and its manifest. */

#define DEFAULT_VCPUS 2
/* The oldest model that has SNP, which every later EPYC can run. */
#define DEFAULT_GUEST_CPU "EPYC-Milan"

typedef struct Image {
    Path directory;
    json_t *manifest;
    int lock;
} Image;

#define NO_IMAGE {.lock = -1}

void image_done(Image *image);

/* Locks the name, and gives the directory, which may be missing. */
int image_lock(const char *name, Image *ret, Error *error);
int image_open(const char *name, Image *ret, Error *error);

/* Measures the files that a build has left in `directory`, and writes the manifest there. */
int image_write_manifest(const Path *directory, bool l1, bool console, const char *append, json_t **ret,
                         Error *error);
