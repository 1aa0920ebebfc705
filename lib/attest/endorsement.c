/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/endorsement.h"

#include "lib/base/input.h"

/* A list lasts six weeks, but AMD may replace it sooner. */
#define CRL_REFRESH_SEC 86400

void endorsement_done(Endorsement *endorsement) {
    bundle_done(&endorsement->given);
    bundle_done(&endorsement->own_roots);
    bundle_done(&endorsement->fetched);
    free(endorsement->why_no_crl);
    *endorsement = (Endorsement){0};
}

int endorsement_add_root(Endorsement *endorsement, const char *path, Error *error) {
    int r = bundle_add_file(&endorsement->own_roots, path, error);

    if (r == 0 && !bundle_find_authority(&endorsement->own_roots, NULL, true))
        return refuse(error, REFUSAL_INVALID,
                      "%s: there is no root in it; give a self-signed certificate with CA:TRUE",
                      input_name(path));
    return r;
}

static const Certificate *either(const Certificate *first, const Certificate *second) {
    return first ? first : second;
}

void endorsement_choose(Endorsement *e, const Report *report) {
    Signer signer = report_signer(report);

    e->leaf = either(bundle_find_leaf(&e->given, signer), bundle_find_leaf(&e->fetched, signer));
    e->intermediate = either(bundle_find_authority(&e->given, e->leaf, false),
                             either(bundle_find_authority(&e->own_roots, e->leaf, false),
                                    bundle_find_authority(&e->fetched, e->leaf, false)));
    e->root = either(bundle_find_authority(&e->own_roots, e->intermediate, true),
                     either(bundle_find_authority(&e->given, e->intermediate, true),
                            bundle_find_authority(&e->fetched, e->intermediate, true)));
    e->crl = e->given.crl ? e->given.crl : e->fetched.crl;
    if (e->product == PRODUCT_UNKNOWN)
        e->product = report_product(report);
    if (e->product == PRODUCT_UNKNOWN && e->leaf)
        e->product = e->leaf->product;
    if (e->product == PRODUCT_UNKNOWN && e->root)
        e->product = product_from_snp_root(e->root->fingerprint);
}

typedef struct Search {
    Endorsement *endorsement;
    const Report *report;
    int64_t now;
    Kds *kds;
} Search;

static int add_reply(Bundle *bundle, const char *source, const Blob *reply, Error *error) {
    _cleanup_blob_ Blob decoded = {0};

    int r = blob_decode(source, reply->bytes, reply->size, &decoded, error);
    return r != 0 ? r : bundle_add(bundle, source, &decoded, error);
}

static bool chain_is_valid(const Blob *reply, const void *context) {
    const Search *search = context;
    _cleanup_bundle_ Bundle bundle = {0};

    if (add_reply(&bundle, "", reply, NO_REASONS) != 0)
        return false;

    const Certificate *intermediate = bundle_find_authority(&bundle, NULL, false);
    const Certificate *own_root = bundle_find_authority(&search->endorsement->own_roots, intermediate, true);
    const Certificate *root = either(own_root, bundle_find_authority(&bundle, intermediate, true));

    return intermediate && root &&
           (own_root || product_from_snp_root(root->fingerprint) == search->endorsement->product) &&
           intermediate->not_after >= search->now && certificate_is_issued_by(intermediate, root);
}

static bool vcek_is_valid(const Blob *reply, const void *context) {
    const Search *search = context;
    const Endorsement *e = search->endorsement;
    _cleanup_bundle_ Bundle bundle = {0};
    const Certificate *vcek =
        add_reply(&bundle, "", reply, NO_REASONS) == 0 ? bundle_find_leaf(&bundle, SIGNER_VCEK) : NULL;
    Tcb tcb = tcb_decode(e->product, search->report->reported_tcb);

    return vcek && e->intermediate && tcb_equal(&vcek->tcb, &tcb) &&
           memcmp(vcek->chip_id, search->report->chip_id, CHIP_ID_SIZE) == 0 &&
           vcek->not_after >= search->now && certificate_is_issued_by(vcek, e->intermediate);
}

static bool crl_is_valid(const Blob *reply, const void *context) {
    const Search *search = context;
    _cleanup_bundle_ Bundle bundle = {0};

    return add_reply(&bundle, "", reply, NO_REASONS) == 0 && bundle.crl &&
           crl_next_update(bundle.crl) >= search->now &&
           crl_is_issued_by(bundle.crl, search->endorsement->root);
}

static int get(const Search *search, KdsItem item, Error *error) {
    _cleanup_free_ char *source = text_format("%s%s", search->kds->url, item.resource);
    _cleanup_blob_ Blob reply = {0};

    item.context = search;

    int r = source ? kds_get(search->kds, &item, &reply, error) : -ENOMEM;
    if (r == 0)
        r = add_reply(&search->endorsement->fetched, source, &reply, error);
    endorsement_choose(search->endorsement, search->report);
    return r;
}

/* Fetches the chain or the revocation list, of which a product has one for each kind of signer. */
static int get_for_product(const Search *search, const char *name, KdsItem item, Error *error) {
    const char *product = product_names[search->endorsement->product];
    const char *signer = report_signer(search->report) == SIGNER_VLEK ? "vlek" : "vcek";
    ShortText resource = short_text("/%s/v1/%s/%s", signer, product, name);
    ShortText cache_name = short_text("%s/%s/%s", signer, product, name);

    item.resource = resource.text;
    item.cache_name = cache_name.text;
    return get(search, item, error);
}

/* Once a chip has signed with newer firmware, drops its cached certificates for older firmware. */
static void retire_earlier(const Kds *kds, const char *chip_directory, const Tcb *present) {
    _cleanup_(string_list_done) StringList names = {0};

    cache_list(kds, chip_directory, &names);
    FOREACH_STRING (name, &names) {
        Tcb tcb;

        if (tcb_parse("", *name, &tcb, NO_REASONS) == 0 && !tcb_equal(&tcb, present) &&
            tcb_reaches(present, &tcb))
            cache_remove(kds, short_text("%s/%s", chip_directory, *name).text);
    }
}

static int get_vcek(const Search *search, Error *error) {
    const Endorsement *e = search->endorsement;
    HexText chip =
        hex_format(search->report->chip_id, e->product == PRODUCT_TURIN ? TURIN_CHIP_ID_SIZE : CHIP_ID_SIZE);
    Tcb tcb = tcb_decode(e->product, search->report->reported_tcb);
    ShortText directory = short_text("vcek/%s/%s", product_names[e->product], chip.text);
    ShortText cache_name = short_text("%s/%s", directory.text, tcb_format(&tcb).text);
    ShortText url = short_text("/vcek/v1/%s/%s", product_names[e->product], chip.text);

    for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
        if (tcb.levels[part] != TCB_ABSENT)
            TEXT_APPEND(url.text, "%c%sSPL=%d", strchr(url.text, '?') ? '&' : '?', tcb_part_names[part],
                        tcb.levels[part]);

    KdsItem item = {"the chip's certificate", "--cert", url.text, cache_name.text, .is_valid = vcek_is_valid};
    int r = get(search, item, error);
    if (r == 0 && e->leaf && tcb_equal(&e->leaf->tcb, &tcb) &&
        report_is_signed_by(search->report, e->leaf->key))
        retire_earlier(search->kds, directory.text, &tcb);
    return r;
}

static int get_certificates(const Search *search, Error *error) {
    const Endorsement *e = search->endorsement;
    int r = 0;

    if (!e->intermediate || !e->root)
        r = get_for_product(search, "cert_chain",
                            (KdsItem){"the certificate chain", "--chain", .is_valid = chain_is_valid}, error);
    return r != 0 || e->leaf ? r : get_vcek(search, error);
}

static void start_again(const Search *search, Product product) {
    bundle_done(&search->endorsement->fetched);
    search->endorsement->product = product;
    endorsement_choose(search->endorsement, search->report);
}

static int try_product(const Search *search, Product product, Error *error) {
    start_again(search, product);
    return get_certificates(search, error);
}

static bool product_fits(const Search *search, Product product) {
    const Endorsement *e = search->endorsement;

    return try_product(search, product, NO_REASONS) == 0 && e->leaf &&
           report_is_signed_by(search->report, e->leaf->key);
}

/* A version 2 report does not tell Milan from Genoa, and most are Milan's. */
static int try_milan_and_genoa(const Search *search, Error *error) {
    _cleanup_(error_done) Error as_milan = {0};
    const Endorsement *e = search->endorsement;
    Kds cache_alone = *search->kds;
    Search in_cache = *search;

    cache_alone.offline = true;
    in_cache.kds = &cache_alone;
    if (product_fits(&in_cache, PRODUCT_GENOA))
        return 0;

    int r = try_product(search, PRODUCT_MILAN, &as_milan);
    if (r == 0 && e->leaf && report_is_signed_by(search->report, e->leaf->key))
        return 0;
    if ((r == 0 || r == REFUSAL_NOT_FOUND) && product_fits(search, PRODUCT_GENOA))
        return 0;
    if (r == 0)
        return try_product(search, PRODUCT_MILAN, error);
    error_extend(error, &as_milan.reasons);
    return r;
}

static int refuse_unfetchable(const Endorsement *e, const Report *report, Error *error) {
    if (!e->leaf && report_signer(report) == SIGNER_VLEK)
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "a VLEK signed the report, and only its cloud provider has that certificate; give it with --cert");
    if (!e->leaf && bytes_are_zero(report->chip_id, CHIP_ID_SIZE))
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "the host hides its chip id, so its certificate cannot be looked up; give it with --cert");
    if (!product_is_supported(e->product) && (!e->leaf || !e->intermediate || !e->root) &&
        (e->leaf || REPORT_NUMBER(report, version) >= 3))
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "this release has no root for the processor (%s, family 0x%x model 0x%x), and cannot look its "
            "certificates up; upgrade nsev, or give --cert, --chain, --root and --crl",
            product_names[e->product], report->cpu_family, report->cpu_model);
    return 0;
}

static int get_crl(const Search *search) {
    const KdsItem item = {"the revocation list", "--crl", .refresh_sec = CRL_REFRESH_SEC,
                          .is_valid = crl_is_valid};
    _cleanup_(error_done) Error cause = {0};
    Endorsement *e = search->endorsement;

    int r = e->crl || !e->root || !product_is_supported(e->product)
                ? 0
                : get_for_product(search, "crl", item, &cause);
    if (r == 0 || r == -ENOMEM)
        return r;
    e->why_no_crl = error_text(&cause, r, "; ");
    return e->why_no_crl ? 0 : -ENOMEM;
}

int endorsement_complete(Endorsement *e, const Report *report, int64_t now, Kds *kds, Error *error) {
    const Search search = {e, report, now, kds};

    endorsement_choose(e, report);
    if (report_signer(report) == SIGNER_NONE)
        return 0;
    if (e->root && !certificate_is_amds_root(e->root))
        kds_leave_amd_alone(kds);

    bool guessed = e->product == PRODUCT_UNKNOWN && !e->leaf;
    int r = refuse_unfetchable(e, report, error);
    if (r != 0)
        return r;

    r = guessed ? try_milan_and_genoa(&search, error) : get_certificates(&search, error);
    /* Without a certificate to confirm it, the product that was tried last is only a guess. */
    if (guessed && !e->leaf)
        start_again(&search, PRODUCT_UNKNOWN);
    return r != 0 || e->without_crl ? r : get_crl(&search);
}
