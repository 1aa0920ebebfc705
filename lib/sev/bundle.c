/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/bundle.h"

#include "lib/base/input.h"

#define DER_SEQUENCE 0x30
#define DER_MALFORMED 0x80 /* a flag from ASN1_get_object() */
#define TABLE_ENTRY_SIZE (GUID_SIZE + 8)

static const char *const table_guids[] = {
    "63da758d-e664-4564-adc5-f4b93be8accd", /* VCEK */
    "a8074bc2-a25a-483e-aae6-39c045a0b8a1", /* VLEK */
    "4ab7b379-bbac-4fe4-a02f-05aef327c782", /* ASK or ASVK */
    "c0b406a4-a803-4952-9743-3fb6014cd0ae", /* ARK */
    "92f81bc3-5811-4d3d-97ff-d19f88dc67ea", /* CRL */
};

void bundle_done(Bundle *bundle) {
    for (size_t i = 0; i < bundle->count; i++)
        certificate_free(bundle->certificates[i]);
    X509_CRL_free(bundle->crl);
    *bundle = (Bundle){0};
}

static int add_object(Bundle *bundle, const char *source, Piece der, Error *error) {
    _cleanup_(error_done) Error not_certificate = {0};
    _cleanup_(certificate_freep) Certificate *certificate = NULL;
    const uint8_t *at = der.bytes;

    int r = certificate_parse(source, der, &certificate, &not_certificate);
    if (r == 0 && bundle->count == BUNDLE_CERTIFICATES_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "%s: more than %d certificates; give only the report's own chain", source,
                      BUNDLE_CERTIFICATES_MAX);
    if (r == 0) {
        bundle->certificates[bundle->count++] = TAKE_PTR(certificate);
        return 0;
    }

    X509_CRL *crl = d2i_X509_CRL(NULL, &at, (long)der.size);
    if (!crl) {
        error_extend(error, &not_certificate.reasons);
        return r;
    }
    X509_CRL_free(bundle->crl);
    bundle->crl = crl;
    return 0;
}

static int add_objects(Bundle *bundle, const char *source, const Blob *blob, Error *error) {
    const uint8_t *at = blob->bytes, *end = at + blob->size;

    do {
        const uint8_t *contents = at;
        int tag, class;
        long length;

        if (at == end || *at != DER_SEQUENCE)
            return refuse(error, REFUSAL_INVALID,
                          at == blob->bytes
                              ? "%s: %zu bytes that are no certificate; give DER, PEM or a certificate table"
                              : "%s: oversized: %zu stray bytes follow the certificate; get it again",
                          source, (size_t)(end - at));
        if (ASN1_get_object(&contents, &length, &tag, &class, end - at) & DER_MALFORMED)
            return refuse(error, REFUSAL_INVALID, "%s: truncated after %zu bytes; get it again", source,
                          blob->size);

        int r = add_object(bundle, source, (Piece){at, (size_t)(contents + length - at)}, error);
        if (r != 0)
            return r;
        at = contents + length;
    } while (at < end);
    return 0;
}

static bool entry_is_known(const uint8_t *entry) {
    for (size_t i = 0; i < ELEMENTSOF(table_guids); i++)
        if (guid_is_at(guid_plain(table_guids[i]), entry))
            return true;
    return false;
}

/* A host may list its own entries first. Linux returns an all-zero table if the host has set none. */
static bool blob_is_certificate_table(const Blob *blob) {
    if (blob->size >= TABLE_ENTRY_SIZE && bytes_are_zero(blob->bytes, blob->size))
        return true;
    for (size_t at = 0; at + GUID_SIZE <= blob->size && !bytes_are_zero(blob->bytes + at, GUID_SIZE);
         at += TABLE_ENTRY_SIZE)
        if (entry_is_known(blob->bytes + at))
            return true;
    return false;
}

static int add_table(Bundle *bundle, const char *source, const Blob *table, Error *error) {
    for (size_t at = 0; at + TABLE_ENTRY_SIZE <= table->size; at += TABLE_ENTRY_SIZE) {
        const uint8_t *entry = table->bytes + at;
        size_t offset = read_le32(entry + GUID_SIZE), size = read_le32(entry + GUID_SIZE + 4);
        _cleanup_blob_ Blob contents = {0};

        if (bytes_are_zero(entry, TABLE_ENTRY_SIZE))
            return 0;
        if (offset > table->size || size > table->size - offset)
            break;
        if (!entry_is_known(entry) || size == 0)
            continue;

        int r = blob_decode(source, table->bytes + offset, size, &contents, error);
        if (r == 0)
            r = add_objects(bundle, source, &contents, error);
        if (r != 0)
            return r;
    }
    return refuse(error, REFUSAL_INVALID,
                  "%s: the certificate table is truncated after %zu bytes; get it from the guest again",
                  source, table->size);
}

int bundle_add(Bundle *bundle, const char *source, const Blob *blob, Error *error) {
    return blob_is_certificate_table(blob) ? add_table(bundle, source, blob, error)
                                           : add_objects(bundle, source, blob, error);
}

int bundle_add_file(Bundle *bundle, const char *path, Error *error) {
    _cleanup_blob_ Blob blob = {0};

    int r = blob_read(path, &blob, error);
    return r != 0 ? r : bundle_add(bundle, input_name(path), &blob, error);
}

const Certificate *bundle_find_leaf(const Bundle *bundle, Signer signer) {
    const Certificate *other = NULL;

    for (size_t i = 0; i < bundle->count; i++) {
        const Certificate *candidate = bundle->certificates[i];

        if (candidate->is_authority)
            continue;
        if (candidate->signer == signer)
            return candidate;
        other = candidate;
    }
    return other;
}

const Certificate *bundle_find_authority(const Bundle *bundle, const Certificate *certificate, bool root) {
    const Certificate *other = NULL;

    for (size_t i = 0; i < bundle->count; i++) {
        const Certificate *candidate = bundle->certificates[i];

        if (!candidate->is_authority || candidate->is_self_issued != root)
            continue;
        if (certificate && certificate_names_issuer(certificate, candidate))
            return candidate;
        other = other ? other : candidate;
    }
    return other;
}

/* Azure's header is as long as the firmware's. Neither can be taken for a report's version. */
static bool has_header(const Blob *file) {
    const ReportMessage *message = (const ReportMessage *)file->bytes;

    return file->size >= sizeof(ReportMessage) &&
           (memcmp(file->bytes, "HCLA", 4) == 0 ||
            (read_le32(message->status) == 0 && read_le32(message->size) == REPORT_SIZE));
}

Unwrapped report_unwrap(const Blob *file) {
    if (has_header(file))
        return (Unwrapped){.report = {file->bytes + offsetof(ReportMessage, report), REPORT_SIZE}};
    if (file->size > REPORT_SIZE) {
        Blob rest = {file->bytes + REPORT_SIZE, file->size - REPORT_SIZE};

        if (blob_is_certificate_table(&rest))
            return (Unwrapped){{file->bytes, REPORT_SIZE}, rest};
    }
    return (Unwrapped){.report = *file};
}
