/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/evidence.h"

#include "lib/base/input.h"

#define BINDING_LABEL "nsev-evidence-1"

int nonce_parse(const char *source, const char *hex, Nonce *ret, Error *error) {
    _cleanup_blob_ Blob blob = {0};

    int r = blob_from_hex(source, hex, &blob, error);
    if (r != 0)
        return r;
    if (blob.size < NONCE_SIZE_MIN || blob.size > NONCE_SIZE_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "%s has %zu hexadecimal digits; give %d to %d, as from 'openssl rand -hex 32'", source,
                      2 * blob.size, 2 * NONCE_SIZE_MIN, 2 * NONCE_SIZE_MAX);
    *ret = (Nonce){.size = (uint8_t)blob.size};
    memcpy(ret->bytes, blob.bytes, blob.size);
    return 0;
}

int evidence_bind(const Nonce *nonce, const char *record, uint8_t ret[static REPORT_DATA_SIZE],
                  Error *error) {
    return sha512(PIECES({BINDING_LABEL, sizeof(BINDING_LABEL)}, {&nonce->size, 1},
                         {nonce->bytes, nonce->size}, {record, strlen(record)}),
                  ret, error);
}

void passthrough_evidence_done(PassthroughEvidence *evidence) {
    free(evidence->record_text);
    json_decref(evidence->record);
    blob_done(&evidence->certificates);
    *evidence = (PassthroughEvidence){0};
}

static int parse_record(const char *source, const char *text, PassthroughEvidence *ret, Error *error) {
    _cleanup_free_ char *name = text_format("%s: \"record\"", source);
    _cleanup_(json_file_done) JsonFile file = {0};

    ret->record_text = strdup(text);

    int r = name && ret->record_text ? json_file_parse(&file, name, text, error) : -ENOMEM;
    ret->record = json_incref(file.root);
    return r;
}

int passthrough_evidence_parse(const char *source, const Blob *raw, PassthroughEvidence *ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};
    _cleanup_blob_ Blob report = {0};
    _cleanup_free_ char *text = NULL;

    int r = input_decode(source, (const char *)raw->bytes, raw->size, &text, NO_REASONS);
    if (r < 0)
        return r;
    if (r > 0 || !strchr("{/", text[strspn(text, WHITESPACE)]))
        return refuse(error, REFUSAL_INVALID,
                      "%s: this is not what 'nsevctl launch evidence' prints; for a guest's own report, give "
                      "--report-data in place of --nonce",
                      source);

    r = json_file_parse(&file, source, text, error);
    if (r != 0)
        return r;

    const char *no_report = json_file_get_string(&file, file.root, "no_report");
    if (no_report)
        return refuse(error, REFUSAL_UNVERIFIED, "%s: there is no report in it; the host says: %.200s",
                      source, no_report);

    json_file_require(&file, file.root, "record");
    document_get_base64(&file, "report", REPORT_SIZE, REPORT_SIZE, &report);
    if (json_file_get_string(&file, file.root, "certificates"))
        document_get_base64(&file, "certificates", 1, BLOB_SIZE_MAX, &ret->certificates);

    const char *record = json_file_get_string(&file, file.root, "record");
    if (file.result != 0)
        return file.result;
    r = report_parse(source, &report, &ret->report, error);
    return r != 0 ? r : parse_record(source, record, ret, error);
}
