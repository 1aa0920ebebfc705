/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/kds.h"

#include <curl/curl.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/host/settings.h"
#include "lib/sev/crypto.h"

#define REPLY_SIZE_MAX (256 * (size_t)1024)
#define ATTEMPTS_MAX 4
#define BACKOFF_DOUBLINGS_MAX 8 /* to about four minutes */
#define RETRY_AFTER_MAX_SEC 3600

#define HTTP_OK 200
#define HTTP_NOT_FOUND 404
#define HTTP_TOO_MANY_REQUESTS 429
#define HTTP_SERVER_ERROR 500

/* A release that changes the layout takes the next number, and leaves the old files to the old release. */
#define CACHE_LAYOUT "v1"
#define LOCK_POLL_USEC 20000

static char *path_of(const Kds *kds, const char *name) {
    return kds->cache ? text_format("%s/%s", kds->cache, name) : NULL;
}

static bool cache_read(const Kds *kds, const char *name, Blob *ret, uint64_t *ret_age_sec) {
    _cleanup_free_ char *path = path_of(kds, name);
    _cleanup_close_ int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    struct stat status;
    char *bytes = NULL;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &status) < 0 || fd_read_all(fd, BLOB_SIZE_MAX, &bytes, &size) != 0)
        return false;
    *ret = (Blob){(uint8_t *)bytes, size};
    *ret_age_sec = (uint64_t)llabs(time(NULL) - status.st_mtime);
    return true;
}

/* Creates the parent directories too. */
static int open_for_writing(Kds *kds, char *path, int flags) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }

    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0644);
    if (fd < 0)
        kds->cache_failure = errno;
    return fd;
}

/* Writers hold the lock, so one temporary name is enough. Readers reject a half-written file. */
static void cache_write(Kds *kds, const char *name, const Blob *contents) {
    _cleanup_free_ char *path = path_of(kds, name), *draft = path ? text_format("%s.new", path) : NULL;
    _cleanup_close_ int fd = draft ? open_for_writing(kds, draft, O_TRUNC) : -1;

    errno = ENOSPC; /* for a short write */
    if (fd >= 0 &&
        (write(fd, contents->bytes, contents->size) != (ssize_t)contents->size || rename(draft, path) < 0)) {
        kds->cache_failure = errno;
        unlink(draft);
    }
}

void cache_remove(const Kds *kds, const char *name) {
    _cleanup_free_ char *path = path_of(kds, name);

    if (path)
        unlink(path);
}

void cache_list(const Kds *kds, const char *directory, StringList *names) {
    _cleanup_free_ char *path = path_of(kds, directory);
    _cleanup_(closedirp) DIR *entries = path ? opendir(path) : NULL;

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            string_list_add(names, entry->d_name);
}

/* Gives up at the deadline. Close the descriptor, which may be -1, to unlock. */
static bool cache_lock(Kds *kds, int *ret_fd) {
    _cleanup_free_ char *path = path_of(kds, "lock");

    *ret_fd = path ? open_for_writing(kds, path, 0) : -1;
    while (*ret_fd >= 0 && flock(*ret_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (clock_usec(CLOCK_MONOTONIC) >= kds->deadline_usec)
            return false;
        usleep(LOCK_POLL_USEC);
    }
    return true;
}

/* Loaded on first use, since its thirty dependencies would slow down the start of every command. */
static void *libcurl;
#define CURL_EASY(function) FUNCTION_IN(libcurl, curl_easy_##function)

static void transfer_freep(CURL **transfer) {
    if (*transfer)
        CURL_EASY(cleanup)(*transfer);
}

static size_t receive(char *bytes, _unused_ size_t one, size_t size, void *userdata) {
    Blob *body = userdata;

    if (size > REPLY_SIZE_MAX - body->size)
        return 0;
    memcpy(body->bytes + body->size, bytes, size);
    body->size += size;
    return size;
}

/* Any status is a reply. No answer in time, or too long a body, is a fault. Redirects are not followed. */
static int http_get(const char *url, uint64_t timeout_ms, Blob *ret_body, long *ret_status,
                    curl_off_t *ret_retry_after_sec, Error *error) {
    char cause[CURL_ERROR_SIZE] = "";

    if (!libcurl && !(libcurl = dlopen("libcurl.so.4", RTLD_NOW | RTLD_NODELETE))) {
        error_add(error, "%s; install libcurl", dlerror());
        return -ELIBACC;
    }

    _cleanup_(transfer_freep) CURL *transfer = CURL_EASY(init)();
    *ret_body = (Blob){.bytes = malloc(REPLY_SIZE_MAX)};
    if (!transfer || !ret_body->bytes || CURL_EASY(setopt)(transfer, CURLOPT_URL, url) != CURLE_OK ||
        CURL_EASY(setopt)(transfer, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK ||
        CURL_EASY(setopt)(transfer, CURLOPT_USERAGENT, "nsevctl/" PACKAGE_VERSION) != CURLE_OK)
        return -ENOMEM;
    CURL_EASY(setopt)(transfer, CURLOPT_TIMEOUT_MS, (long)MAX_OF(timeout_ms, 1)); /* 0 would mean for ever */
    CURL_EASY(setopt)(transfer, CURLOPT_ERRORBUFFER, cause);
    CURL_EASY(setopt)(transfer, CURLOPT_WRITEFUNCTION, receive);
    CURL_EASY(setopt)(transfer, CURLOPT_WRITEDATA, ret_body);

    CURLcode code = CURL_EASY(perform)(transfer);
    if (code == CURLE_WRITE_ERROR) {
        error_add(error, "%s sent more than the limit of %zu KiB", url, REPLY_SIZE_MAX / 1024);
        return -EFBIG;
    }
    if (code != CURLE_OK) {
        error_add(error, "cannot fetch %s: %s", url, *cause ? cause : CURL_EASY(strerror)(code));
        return -ECOMM;
    }
    CURL_EASY(getinfo)(transfer, CURLINFO_RESPONSE_CODE, ret_status);
    CURL_EASY(getinfo)(transfer, CURLINFO_RETRY_AFTER, ret_retry_after_sec);
    return 0;
}

int kds_init(Kds *kds, const char *url, uint64_t timeout_sec, bool offline, Error *error) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    size_t length = strlen(url);

    if (!url_is_http(url))
        return refuse(error, REFUSAL_INVALID,
                      "\"%.80s\" is no address for a key service; begin it with https:// or http://", url);
    while (url[length - 1] == '/')
        length--;
    *kds = (Kds){
        .url = strndup(url, length),
        .offline = offline,
        .deadline_usec = clock_usec(CLOCK_MONOTONIC) + timeout_sec * USEC_PER_SEC,
    };
    if (base && base[0] == '/')
        kds->cache = text_format("%s/nsev/kds/" CACHE_LAYOUT, base);
    else if (!isempty(home))
        kds->cache = text_format("%s/.cache/nsev/kds/" CACHE_LAYOUT, home);
    else
        return kds->url ? 0 : -ENOMEM;
    return kds->url && kds->cache ? 0 : -ENOMEM;
}

void kds_done(Kds *kds) {
    free(kds->url);
    free(kds->cache);
    *kds = (Kds){0};
}

void kds_leave_amd_alone(Kds *kds) {
    kds->offline |= streq(kds->url, KDS_AMD_URL);
}

void kds_add_warnings(const Kds *kds, StringList *warnings) {
    if (kds->cache_failure != 0)
        string_list_say(warnings,
                        "cannot write to %s: %s; every run will fetch again, which the key service throttles",
                        kds->cache, strerror(kds->cache_failure));
}

/* Kept in the cache, for each address, so that it binds other processes and later runs too. */
typedef struct Backoff {
    char name[32];
    uint64_t until_usec; /* on CLOCK_REALTIME */
    uint64_t refusals;   /* in a row */
} Backoff;

static int backoff_load(const Kds *kds, Backoff *ret, Error *error) {
    _cleanup_blob_ Blob saved = {0};
    uint8_t hash[SHA256_SIZE];
    uint64_t age;

    *ret = (Backoff){0};

    int r = sha256(kds->url, strlen(kds->url), hash, error);
    if (r != 0)
        return r;
    snprintf(ret->name, sizeof(ret->name), "backoff/%.16s", HEX_OF(hash));
    if (cache_read(kds, ret->name, &saved, &age) && age <= RETRY_AFTER_MAX_SEC) {
        char *end;

        ret->until_usec = strtoull((const char *)saved.bytes, &end, 10);
        ret->refusals = strtoull(end, NULL, 10);
    }
    /* Only a clock that was set back, or a damaged file, says this. */
    if (clock_seconds_until(CLOCK_REALTIME, ret->until_usec) > RETRY_AFTER_MAX_SEC)
        ret->until_usec = 0;
    return 0;
}

static void backoff_extend(Kds *kds, Backoff *backoff, uint64_t retry_after_sec) {
    uint64_t own_sec = UINT64_C(1) << MIN_OF(backoff->refusals, BACKOFF_DOUBLINGS_MAX);
    uint64_t asked_sec = MIN_OF(retry_after_sec, RETRY_AFTER_MAX_SEC);

    backoff->until_usec = clock_usec(CLOCK_REALTIME) + MAX_OF(own_sec, asked_sec) * USEC_PER_SEC;
    backoff->refusals++;
    ShortText line = short_text("%" PRIu64 " %" PRIu64 "\n", backoff->until_usec, backoff->refusals);
    cache_write(kds, backoff->name, &(Blob){(uint8_t *)line.text, strlen(line.text)});
}

/* Returns false, at once, if it would outlast the deadline. */
static bool backoff_wait(const Kds *kds, const Backoff *backoff) {
    double seconds = clock_seconds_until(CLOCK_REALTIME, backoff->until_usec);

    if (seconds > 0 && seconds >= clock_seconds_until(CLOCK_MONOTONIC, kds->deadline_usec))
        return false;
    usleep((useconds_t)(seconds * 1e6));
    return true;
}

static int refuse_status(const Kds *kds, const KdsItem *item, long status, Error *error) {
    if (status == HTTP_NOT_FOUND)
        return refuse(error, REFUSAL_NOT_FOUND,
                      "%s answered 404 for %s, as it also does in outages; try later, or give %s", kds->url,
                      item->what, item->option);
    error_add(error, "%s answered %ld for %s; check the address, or give %s", kds->url, status, item->what,
              item->option);
    return -EPROTO;
}

static int fetch(Kds *kds, const KdsItem *item, Blob *ret, Error *error) {
    _cleanup_free_ char *url = text_format("%s%s", kds->url, item->resource);
    const char *cause = "is throttling requests, or failing";
    Backoff backoff;

    int r = url ? backoff_load(kds, &backoff, error) : -ENOMEM;
    if (r != 0)
        return r;

    for (int attempt = 0; attempt < ATTEMPTS_MAX && backoff_wait(kds, &backoff); attempt++) {
        _cleanup_blob_ Blob body = {0};
        curl_off_t retry_after_sec = 0;
        long status = 0;

        r = http_get(url, (uint64_t)(clock_seconds_until(CLOCK_MONOTONIC, kds->deadline_usec) * 1000), &body,
                     &status, &retry_after_sec, error);
        if (r != 0) {
            error_add(error, "to do without the key service, give %s with %s", item->what, item->option);
            return r;
        }
        if (status == HTTP_OK) {
            cache_remove(kds, backoff.name);
            *ret = (Blob){TAKE_PTR(body.bytes), body.size};
            return 0;
        }
        if (status != HTTP_TOO_MANY_REQUESTS && status < HTTP_SERVER_ERROR)
            return refuse_status(kds, item, status, error);
        cause = status == HTTP_TOO_MANY_REQUESTS ? "is throttling requests (429)" : "is failing";
        backoff_extend(kds, &backoff, (uint64_t)MAX_OF(retry_after_sec, 0));
    }
    return refuse(error, REFUSAL_BUSY, "%s %s; try again in %u s, or give %s with %s", kds->url, cause,
                  (unsigned)clock_seconds_until(CLOCK_REALTIME, backoff.until_usec) + 1, item->what,
                  item->option);
}

static bool read_cached(const Kds *kds, const KdsItem *item, bool even_if_old, Blob *ret) {
    uint64_t age_sec;

    if (cache_read(kds, item->cache_name, ret, &age_sec) &&
        (even_if_old || item->refresh_sec == 0 || age_sec < item->refresh_sec) &&
        item->is_valid(ret, item->context))
        return true;
    blob_done(ret);
    return false;
}

static int fetch_in_turn(Kds *kds, const KdsItem *item, Blob *ret, Error *error) {
    _cleanup_close_ int lock = -1;
    bool locked = cache_lock(kds, &lock);

    /* Whoever had the lock may have fetched the same. */
    if (read_cached(kds, item, false, ret))
        return 0;
    if (!locked)
        return refuse(error, REFUSAL_BUSY,
                      "another process is still waiting for %s; try later, or give %s with %s", kds->url,
                      item->what, item->option);

    int r = fetch(kds, item, ret, error);
    if (r == 0 && item->is_valid(ret, item->context))
        cache_write(kds, item->cache_name, ret);
    return r;
}

int kds_get(Kds *kds, const KdsItem *item, Blob *ret, Error *error) {
    _cleanup_(error_done) Error cause = {0};

    if (read_cached(kds, item, kds->offline, ret))
        return 0;
    if (kds->offline)
        return refuse(error, REFUSAL_NOT_FOUND,
                      "%s is not in the cache, and the key service is not to be asked; give it with %s",
                      item->what, item->option);

    int r = fetch_in_turn(kds, item, ret, &cause);
    if (r == 0 || read_cached(kds, item, true, ret))
        return 0;
    error_extend(error, &cause.reasons);
    return r;
}
