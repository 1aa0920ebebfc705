/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#define LIBCURL "libcurl.so.4"

/* Loaded on first use, since its thirty dependencies would slow down the start of every command. */
static struct {
    __typeof__(curl_easy_init) *init;
    __typeof__(curl_easy_setopt) *set;
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_getinfo) *get;
    __typeof__(curl_easy_strerror) *describe;
    __typeof__(curl_easy_cleanup) *cleanup;
} curl;

static int load_libcurl(Error *error) {
    if (curl.cleanup)
        return 0;

    void *library = dlopen(LIBCURL, RTLD_NOW | RTLD_NODELETE);
    if (library && (curl.init = dlsym(library, "curl_easy_init")) &&
        (curl.set = dlsym(library, "curl_easy_setopt")) &&
        (curl.perform = dlsym(library, "curl_easy_perform")) &&
        (curl.get = dlsym(library, "curl_easy_getinfo")) &&
        (curl.describe = dlsym(library, "curl_easy_strerror")) &&
        (curl.cleanup = dlsym(library, "curl_easy_cleanup")))
        return 0;
    error_add(error, "%s; install libcurl", dlerror());
    return -ELIBACC;
}

static void transfer_freep(CURL **transfer) {
    if (*transfer)
        curl.cleanup(*transfer);
}

void http_reply_done(HttpReply *reply) {
    blob_done(&reply->body);
    *reply = (HttpReply){0};
}

typedef struct Receiver {
    Blob *body;
    size_t limit;
} Receiver;

static size_t receive(char *bytes, _unused_ size_t one, size_t size, void *userdata) {
    const Receiver *receiver = userdata;
    Blob *body = receiver->body;

    if (size > receiver->limit - body->size)
        return 0;
    memcpy(body->bytes + body->size, bytes, size);
    body->size += size;
    return size;
}

int http_get(const char *url, uint64_t timeout_ms, size_t size_limit, HttpReply *ret, Error *error) {
    Receiver receiver = {&ret->body, size_limit};
    char cause[CURL_ERROR_SIZE] = "";
    curl_off_t retry_after = 0;

    int r = load_libcurl(error);
    if (r != 0)
        return r;

    _cleanup_(transfer_freep) CURL *transfer = curl.init();
    *ret = (HttpReply){.body.bytes = malloc(size_limit)};
    if (!transfer || !ret->body.bytes || curl.set(transfer, CURLOPT_URL, url) != CURLE_OK ||
        curl.set(transfer, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK ||
        curl.set(transfer, CURLOPT_USERAGENT, "nsevctl/" PACKAGE_VERSION) != CURLE_OK)
        return -ENOMEM;
    curl.set(transfer, CURLOPT_TIMEOUT_MS, (long)MAX_OF(timeout_ms, 1)); /* 0 would mean for ever */
    curl.set(transfer, CURLOPT_ERRORBUFFER, cause);
    curl.set(transfer, CURLOPT_WRITEFUNCTION, receive);
    curl.set(transfer, CURLOPT_WRITEDATA, &receiver);

    CURLcode code = curl.perform(transfer);
    if (code == CURLE_WRITE_ERROR) {
        error_add(error, "%s sent more than the limit of %zu KiB", url, size_limit / 1024);
        return -EFBIG;
    }
    if (code != CURLE_OK) {
        error_add(error, "cannot fetch %s: %s", url, *cause ? cause : curl.describe(code));
        return -ECOMM;
    }
    curl.get(transfer, CURLINFO_RESPONSE_CODE, &ret->status);
    curl.get(transfer, CURLINFO_RETRY_AFTER, &retry_after);
    ret->retry_after_sec = (uint64_t)MAX_OF(retry_after, 0);
    return 0;
}
