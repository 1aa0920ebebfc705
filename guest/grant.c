/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/grant.h"

#include "lib/base/file.h"
#include "lib/sev/guest-device.h"

ShortText kernel_parameter(const char *name) {
    _cleanup_free_ char *line = NULL;

    file_read_all("/proc/cmdline", MIB, &line);
    for (char *rest = line, *word; (word = strsep(&rest, WHITESPACE));)
        if (startswith(word, name))
            return short_text("%s", word + strlen(name));
    return (ShortText){0};
}

/* A passthrough guest has no host data, and an L1's measurement must say whose it is. Those have the
 * parameter. */
static int check_initdata(const char *initdata, Error *error) {
    ShortText expected = kernel_parameter(INITDATA_PARAMETER);
    uint8_t digest[SHA256_SIZE];
    OwnReport own;

    int r = sha256(initdata, strlen(initdata), digest, error);
    if (r == 0 && !*expected.text && (r = own_report_get((uint8_t[REPORT_DATA_SIZE]){0}, &own, error)) == 0)
        expected = short_text("%s", HEX_OF(own.report.host_data));
    if (r == 0 && !streq(HEX_OF(digest), expected.text))
        return refuse(error, REFUSAL_UNVERIFIED,
                      "these settings are not those that the guest was launched with");
    return r;
}

static int read_key(const char *hex, const char *commitment, DiskKey *ret, Error *error) {
    HexText actual;
    size_t size = 0;

    OPENSSL_hexstr2buf_ex(ret->bytes, sizeof(ret->bytes), &size, hex, '\0');

    int r = disk_key_commitment(ret, &actual, error);
    if (r == 0 && (size != sizeof(ret->bytes) || !streq(actual.text, commitment)))
        return refuse(error, REFUSAL_UNVERIFIED, "this is not the disk key that the guest's settings name");
    return r;
}

int grant_read(const char *text, Grant *ret, Error *error) {
    _cleanup_json_ json_t *grant = json_loads(text, 0, NULL);

    int r = check_initdata(member_text(grant, "initdata"), error);
    if (r != 0)
        return r;

    _cleanup_json_ json_t *initdata = json_loads(member_text(grant, "initdata"), 0, NULL);
    json_t *settings = json_object_get(initdata, "data");
    ret->may_format = member_is_true(grant, "may_format");
    TEXT_COPY(ret->hostname, member_text(settings, "hostname"));
    TEXT_COPY(ret->authorized_keys, member_text(settings, "authorized_keys"));
    return read_key(member_text(grant, "disk_key"), member_text(settings, "disk_key_commitment"), &ret->key,
                    error);
}
