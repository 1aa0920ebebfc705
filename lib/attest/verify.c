/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/verify.h"

static ShortText time_format(int64_t seconds) {
    ShortText out = {"an unknown time"};
    time_t time = seconds;
    struct tm parts;

    if (gmtime_r(&time, &parts))
        strftime(out.text, sizeof(out.text), "%F %T UTC", &parts);
    return out;
}

static void check_signature(const Report *report, const Certificate *leaf, Checks *checks) {
    Signer signer = report_signer(report);

    if (signer == SIGNER_NONE)
        check_failed(checks, "signature",
                     "the report says that no key signed it; the host may have set MaskChipKey");
    else if (!leaf)
        check_not_made(checks, "signature", "there is no %s certificate", signer_names[signer]);
    else if (leaf->signer != signer)
        check_failed(checks, "signature", "a %s signed the report, but \"%s\" is not one",
                     signer_names[signer], leaf->name);
    else if (!report_is_signed_by(report, leaf->key))
        check_failed(
            checks, "signature",
            "the certificate's key did not sign these bytes; the report was changed, or the certificate is for another chip or TCB");
    else
        check_passed(checks, "signature", "the %s signed the report", signer_names[signer]);
}

static void check_chain(const Endorsement *e, Checks *checks) {
    const char *flaw;

    if (!e->leaf || !e->intermediate || !e->root)
        check_not_made(checks, "chain", "a certificate is missing");
    else if ((flaw = certificate_chain_flaw(e->leaf, e->intermediate, e->root)))
        check_failed(checks, "chain",
                     "\"%s\" does not lead through \"%s\" to \"%s\": %s; give the chain of the report's own "
                     "product and signer",
                     e->leaf->name, e->intermediate->name, e->root->name, flaw);
    else
        check_passed(checks, "chain", "%s signed %s, which signed %s", e->root->name, e->intermediate->name,
                     e->leaf->name);
}

/* A root is trusted for its fingerprint or because the tenant gave it, so its signature is not checked. */
static void check_root(const Endorsement *e, Checks *checks) {
    Product product = e->root ? product_from_snp_root(e->root->fingerprint) : PRODUCT_UNKNOWN;

    if (!e->root)
        check_not_made(checks, "root", "there is no root certificate");
    else if (product != PRODUCT_UNKNOWN && product != e->product)
        check_failed(checks, "root", "it is AMD's root for %s, but the processor is %s",
                     product_names[product], product_names[e->product]);
    else
        checks_add_root(checks, product, e->own_roots.count > 0, HEX_OF(e->root->fingerprint));
}

static void check_validity(const Endorsement *e, int64_t now, Checks *checks) {
    const Certificate *const chain[] = {e->leaf, e->intermediate, e->root};

    for (size_t i = 0; i < ELEMENTSOF(chain); i++)
        if (chain[i] && (now < chain[i]->not_before || now > chain[i]->not_after)) {
            check_failed(
                checks, "validity",
                "\"%s\" is valid from %s to %s, not at %s; get a new one, or give --at for an old report",
                chain[i]->name, time_format(chain[i]->not_before).text, time_format(chain[i]->not_after).text,
                time_format(now).text);
            return;
        }
    if (e->leaf && e->intermediate && e->root)
        check_passed(checks, "validity", "each certificate is valid at %s", time_format(now).text);
    else
        check_not_made(checks, "validity", "a certificate is missing");
}

/* The root signs the list, so it can revoke only the intermediate. A list newer than `now` is fine. */
static void check_revocation(const Endorsement *e, const ReportDemands *demands, Checks *checks) {
    if (!checks_require(checks, REQUIRED_REVOCATION))
        return;
    if (!e->root || !e->intermediate)
        check_not_made(checks, "revocation", "a certificate is missing");
    else if (!e->crl)
        check_not_made(checks, "revocation", "%s",
                       e->why_no_crl ? e->why_no_crl : "there is no revocation list; give it with --crl");
    else if (!crl_is_issued_by(e->crl, e->root))
        check_failed(checks, "revocation", "the list was not signed by \"%s\"; give that root's own",
                     e->root->name);
    else if (crl_lists(e->crl, e->intermediate))
        check_failed(checks, "revocation", "\"%s\" has been revoked", e->intermediate->name);
    else if (crl_next_update(e->crl) < demands->now)
        check_failed(checks, "revocation", "the list went out of date at %s; get a new one",
                     time_format(crl_next_update(e->crl)).text);
    else
        check_passed(checks, "revocation", "%s is not on the list, which holds until %s",
                     e->intermediate->name, time_format(crl_next_update(e->crl)).text);
}

static void check_chip(const Report *report, const Endorsement *e, Checks *checks) {
    const Certificate *leaf = e->leaf;

    if (!leaf)
        check_not_made(checks, "chip", "there is no certificate");
    else if (leaf->product != PRODUCT_UNKNOWN && leaf->product != e->product)
        check_failed(checks, "chip", "the certificate is for %s, but the processor is %s",
                     product_names[leaf->product], product_names[e->product]);
    else if (leaf->signer == SIGNER_VLEK)
        check_not_made(checks, "chip", "a VLEK belongs to no chip, but to the provider \"%s\"",
                       leaf->provider);
    else if (bytes_are_zero(report->chip_id, CHIP_ID_SIZE))
        check_not_made(checks, "chip", "the host hides its chip id");
    else if (memcmp(leaf->chip_id, report->chip_id, CHIP_ID_SIZE) != 0)
        check_failed(checks, "chip", "the report is from chip %.16s..., but the certificate is for %.16s...",
                     HEX_OF(report->chip_id), HEX_OF(leaf->chip_id));
    else
        check_passed(checks, "chip", "the certificate is for chip %.16s...", HEX_OF(report->chip_id));
}

/* A host may report a lower TCB than it runs, so as to go on using an old certificate. */
static void check_tcb(const Report *report, const Endorsement *e, Checks *checks) {
    Tcb reported = tcb_decode(e->product, report->reported_tcb),
        current = tcb_decode(e->product, report->current_tcb);

    if (!e->leaf)
        check_not_made(checks, "tcb", "there is no certificate");
    else if (!product_is_supported(e->product))
        check_not_made(checks, "tcb", "this release cannot read that processor's TCB; upgrade nsev");
    else if (!tcb_equal(&e->leaf->tcb, &reported))
        check_failed(checks, "tcb", "the report has %s, but the certificate is for %s",
                     tcb_format(&reported).text, tcb_format(&e->leaf->tcb).text);
    else
        check_passed(checks, "tcb", "the certificate is for the reported TCB, %s",
                     tcb_format(&reported).text);
    if (!tcb_equal(&reported, &current))
        checks_warn(
            checks,
            "the platform's current TCB is %s, and its reported TCB %s; the certificate vouches only for the second",
            tcb_format(&current).text, tcb_format(&reported).text);
}

static int report_has_digest(const void *evidence, const Digest *digest, bool *ret, _unused_ Error *error) {
    const Report *report = evidence;

    *ret = digest->size == sizeof(report->measurement) &&
           memcmp(digest->bytes, report->measurement, digest->size) == 0;
    return 0;
}

bool report_check_origin(const Report *report, const Endorsement *endorsement, const ReportDemands *demands,
                         const LaunchPlan *domain, Checks *checks) {
    check_signature(report, endorsement->leaf, checks);
    check_chain(endorsement, checks);
    check_root(endorsement, checks);
    check_validity(endorsement, demands->now, checks);
    check_revocation(endorsement, demands, checks);
    check_chip(report, endorsement, checks);
    check_tcb(report, endorsement, checks);
    demands_check(demands, domain, report, endorsement->product, checks);
    return endorsement->leaf && endorsement->intermediate && endorsement->root;
}

int report_check(const Report *report, const Endorsement *endorsement, const ReportDemands *demands,
                 const Expectation *expectation, Checks *checks, bool *ret_complete, Error *error) {
    const LaunchPlan *domain = expectation->plan.from_domain ? &expectation->plan : NULL;
    ShortText mismatch = short_text("the report has %.96s, but %.96s was expected",
                                    HEX_OF(report->measurement), HEX_OF(expectation->digest.bytes));

    *ret_complete = report_check_origin(report, endorsement, demands, domain, checks);
    demands_check_report_data(demands, report, checks);

    return expectation_check(
        expectation,
        &(Attested){VARIANT_SNP, REPORT_NUMBER(report, policy), report_has_digest, report, mismatch.text},
        checks, error);
}
