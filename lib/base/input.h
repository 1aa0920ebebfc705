/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Limits on every XML and JSON document. */
#define INPUT_SIZE_MAX (10 * MIB)
#define INPUT_DEPTH_MAX 256

/*
 * Turns a file's bytes into UTF-8 with LF line ends and no byte-order mark. UTF-16 and UTF-32 are recognised,
 * and an XML declaration is obeyed and then blanked. Lines keep their numbers.
 */
int input_decode(const char *source, const char *bytes, size_t size, char **ret_text, Error *error);

/* The same for text that is UTF-8 already, whatever its declaration says. */
int input_from_string(const char *source, const char *string, char **ret_text, Error *error);

/* Opens a file that a user named; "-" is standard input. */
int input_open(const char *path, int *ret_fd, Error *error);
/* The refusal or fault for an errno met while reading it. */
int input_refuse_errno(const char *path, int r, Error *error);
/* Opens and reads it. The second also decodes it. */
int input_read_raw(const char *path, size_t limit, char **ret_bytes, size_t *ret_size, Error *error);
int input_read(const char *path, char **ret_text, Error *error);

/* What to call that file in messages. */
const char *input_name(const char *path);

unsigned input_line_at(const char *text, const char *position);
