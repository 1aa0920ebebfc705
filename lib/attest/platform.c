/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/platform.h"

#include "lib/attest/document.h"
#include "lib/base/input.h"

/* Takes certificates one after another, in any order. Each replaces an earlier one of its role. */
static int platform_add(Platform *platform, const char *source, const Blob *certificates, Error *error) {
    size_t offset = 0;

    do {
        SevCertificate certificate;

        int r = sev_certificate_parse(source, certificates, &offset, &certificate, error);
        if (r != 0)
            return r;
        platform->certificates[certificate.role] = certificate;
    } while (offset < certificates->size);
    return 0;
}

static int add_document(Platform *platform, const char *source, const char *text, Error *error) {
    _cleanup_blob_ Blob pdh = {0}, chain = {0}, id = {0};
    _cleanup_(json_file_done) JsonFile file = {0};

    int r = document_parse(&file, source, text, error);
    if (r != 0)
        return r;
    document_get_base64(&file, "pdh", SEV_CERTIFICATE_SIZE, SEV_CERTIFICATE_SIZE, &pdh);
    document_get_base64(&file, "cert_chain", SEV_CERTIFICATE_SIZE, BLOB_SIZE_MAX, &chain);
    if (json_object_get(file.root, "cpu0_id"))
        document_get_base64(&file, "cpu0_id", 1, sizeof(platform->chip_id), &id);
    if (file.result != 0)
        return file.result;

    if (id.bytes)
        memcpy(platform->chip_id, id.bytes, platform->chip_id_size = id.size);
    r = platform_add(platform, source, &chain, error);
    return r != 0 ? r : platform_add(platform, source, &pdh, error);
}

int platform_add_input(Platform *platform, const char *source, const Blob *input, Error *error) {
    _cleanup_blob_ Blob certificates = {0};
    _cleanup_free_ char *text = NULL;

    /* Neither hex nor base64 is likely to spell this. */
    if (input_decode(source, (const char *)input->bytes, input->size, &text, NO_REASONS) == 0 &&
        (strchr(text, '{') || strstr(text, "cert-chain")))
        return add_document(platform, source, text, error);

    int r = blob_decode(source, input->bytes, input->size, &certificates, error);
    return r != 0 ? r : platform_add(platform, source, &certificates, error);
}

int platform_add_file(Platform *platform, const char *path, Error *error) {
    _cleanup_blob_ Blob input = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &input, error);
    return r != 0 ? r : platform_add_input(platform, input_name(path), &input, error);
}

int platform_add_root(Platform *platform, const char *path, Error *error) {
    Platform named = {0};

    int r = platform_add_file(&named, path, error);
    if (r != 0)
        return r;
    if (named.certificates[SEV_ARK].size == 0)
        return refuse(error, REFUSAL_INVALID, "%s: there is no ARK in it; give the root, in AMD's format",
                      input_name(path));
    platform->own_root = named.certificates[SEV_ARK];
    if (platform->certificates[SEV_ASK].size == 0)
        platform->certificates[SEV_ASK] = named.certificates[SEV_ASK];
    return 0;
}

static const SevCertificate *certificate_of(const Platform *platform, SevRole role) {
    return role == SEV_ARK && platform->own_root.size > 0 ? &platform->own_root
                                                          : &platform->certificates[role];
}

static int identify_root(const Platform *platform, uint8_t fingerprint[static SHA256_SIZE], Product *ret,
                         Error *error) {
    const SevCertificate *root = certificate_of(platform, SEV_ARK);

    int r = sha256(root->bytes, root->size, fingerprint, error);
    *ret = r == 0 ? product_from_sev_root(fingerprint) : PRODUCT_UNKNOWN;
    return r;
}

static int read_cek(const char *source, const Blob *reply, SevCertificate *ret, Error *error) {
    size_t offset = 0;

    int r = sev_certificate_parse(source, reply, &offset, ret, error);
    if (r == 0 && (ret->role != SEV_CEK || offset != reply->size))
        return refuse(error, REFUSAL_INVALID,
                      "%s: the reply is not a CEK; check the address, or give the CEK with --cert", source);
    return r;
}

static bool cek_is_valid(const Blob *reply, const void *context) {
    const Platform *platform = context;
    SevCertificate cek;

    return read_cek("", reply, &cek, NO_REASONS) == 0 &&
           sev_certificate_is_signed_by(&cek, &platform->certificates[SEV_ASK]) &&
           sev_certificate_is_signed_by(&platform->certificates[SEV_PEK], &cek);
}

static int get_cek(Platform *platform, Kds *kds, Error *error) {
    HexText id = hex_format(platform->chip_id, platform->chip_id_size);
    ShortText resource = short_text("/cek/id/%s", id.text), name = short_text("cek/%s", id.text);
    KdsItem item = {"the signed CEK", "--cert", resource.text, name.text, 0, cek_is_valid, platform};
    _cleanup_blob_ Blob reply = {0};
    uint8_t fingerprint[SHA256_SIZE];
    Product product;

    if (platform->chip_id_size == 0)
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "the ASK has not signed this CEK, and there is no chip id to fetch one with; give it with --cert");

    int r = identify_root(platform, fingerprint, &product, error);
    if (r == 0 && product == PRODUCT_UNKNOWN)
        kds_leave_amd_alone(kds);
    if (r == 0)
        r = kds_get(kds, &item, &reply, error);
    return r != 0 ? r : read_cek(kds->url, &reply, &platform->certificates[SEV_CEK], error);
}

int platform_complete(Platform *platform, Kds *kds, Error *error) {
    int r = 0;

    for (SevRole role = 0; role < _SEV_ROLE_MAX; role++)
        if (role != SEV_CEK && certificate_of(platform, role)->size == 0)
            r = refuse(
                error, REFUSAL_NOT_FOUND, "the %s is missing; %s", sev_role_names[role],
                role <= SEV_ASK
                    ? "the key service does not have it, so give AMD's ask_ark file for the processor with --chain"
                    : "give all that 'nsevctl platform show --json' prints on the host");
    if (r != 0 || sev_certificate_claims_signer(&platform->certificates[SEV_CEK], SEV_ASK))
        return r;
    return get_cek(platform, kds, error);
}

int platform_check(const Platform *platform, Checks *checks, Product *ret_product, Error *error) {
    static const struct {
        const char *name;
        SevRole signer, subject;
    } links[] = {
        {"ask", SEV_ARK, SEV_ASK}, {"cek", SEV_ASK, SEV_CEK},   {"pek", SEV_CEK, SEV_PEK},
        {"oca", SEV_OCA, SEV_OCA}, {"owner", SEV_OCA, SEV_PEK}, {"pdh", SEV_PEK, SEV_PDH},
    };
    uint8_t fingerprint[SHA256_SIZE];

    int r = identify_root(platform, fingerprint, ret_product, error);
    if (r != 0)
        return r;
    checks_add_root(checks, *ret_product, platform->own_root.size > 0, HEX_OF(fingerprint));

    for (size_t i = 0; i < ELEMENTSOF(links); i++) {
        const char *signer = sev_role_names[links[i].signer], *subject = sev_role_names[links[i].subject];

        if (sev_certificate_is_signed_by(certificate_of(platform, links[i].subject),
                                         certificate_of(platform, links[i].signer)))
            check_passed(checks, links[i].name, "the %s signed the %s", signer, subject);
        else
            check_failed(checks, links[i].name,
                         "the %s did not sign the %s; one was changed, or they are of different machines",
                         signer, subject);
    }
    check_not_made(checks, "revocation", "these certificates have neither dates nor a revocation list");
    return 0;
}
