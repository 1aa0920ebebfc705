/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"

typedef struct HttpReply {
    long status;
    uint64_t retry_after_sec; /* 0 if the server did not say */
    Blob body;
} HttpReply;

void http_reply_done(HttpReply *reply);

/* Any status is a reply. No answer in time, or too long a body, is a fault. Redirects are not followed. */
int http_get(const char *url, uint64_t timeout_ms, size_t size_limit, HttpReply *ret, Error *error);
