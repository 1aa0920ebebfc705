/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"
#include "lib/base/json-file.h"

/*
 * What host and tenant send each other: nsevctl's JSON, or the "name: value" lines of 'virsh nodesevinfo' and
 * 'virsh domlaunchsecinfo'. Those get nsevctl's names, so "sev-api-major" becomes "api_major".
 */
int document_parse(JsonFile *file, const char *source, const char *text, Error *error);
int document_read(JsonFile *file, const char *path, Error *error);

/* Decodes a member that must be there, as base64 of `min` to `max` bytes. Mistakes go to the file. */
void document_get_base64(JsonFile *file, const char *key, size_t min, size_t max, Blob *ret);
