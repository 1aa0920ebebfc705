/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/demands.h"

static void check_product(const ReportDemands *demands, Product product, Checks *checks) {
    if (demands->products == 0)
        check_not_made(checks, "product", "the host may have chosen any processor; give --product");
    else if (!(demands->products & PRODUCT_BIT(product)))
        check_failed(checks, "product", "the processor is %s, which --product does not allow",
                     product_names[product]);
    else
        check_passed(checks, "product", "the processor is %s", product_names[product]);
}

static void check_signer(const ReportDemands *demands, const LaunchPlan *domain, Signer signer,
                         Checks *checks) {
    bool needs_vlek = domain && domain->needs_vlek;

    if (needs_vlek && signer != SIGNER_VLEK)
        check_failed(checks, "signer", "the domain forbids the VCEK, but no VLEK signed the report");
    else if (demands->has_signer && signer != demands->signer)
        check_failed(checks, "signer", "no %s signed the report", signer_names[demands->signer]);
    else if (demands->has_signer || needs_vlek)
        check_passed(checks, "signer", "it is a %s", signer_names[signer]);
    else
        check_not_made(checks, "signer", "a chip's key and a provider's are both accepted; give --signer");
}

/* Combines the minimums that apply to the report's processor. If none does, the check fails. */
static bool sum_minimums(const Minimums *minimums, const char *check, const Report *report, Product product,
                         Minimum *ret, Checks *checks) {
    const Processor *processor = report_processor(report, product);
    bool found = false;

    *ret = (Minimum){.tcb = empty_tcb};
    for (const Minimum *item = minimums->items; item < minimums->items + minimums->count; item++)
        if (item->product == product && (!item->processor || item->processor == processor)) {
            for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
                ret->tcb.levels[part] = MAX_OF(ret->tcb.levels[part], item->tcb.levels[part]);
            ret->mitigations |= item->mitigations;
            found = true;
        }
    if (!found)
        check_failed(checks, check, "--%s gives none for %s%s; add one if that processor will do", check,
                     processor ? "" : "this stepping of ",
                     processor ? processor->name : product_names[product]);
    return found;
}

/* A guest that was launched under older firmware may have been broken into before the update. */
static void hold_to_tcb(const Report *report, Product product, const Tcb *minimum, const char *whose,
                        Checks *checks) {
    Tcb reported = tcb_decode(product, report->reported_tcb),
        at_launch = tcb_decode(product, report->launch_tcb);

    for (TcbPart part = 0; part < _TCB_PART_MAX; part++)
        if (reported.levels[part] == TCB_ABSENT && minimum->levels[part] != TCB_ABSENT) {
            check_failed(checks, "min-tcb", "the TCB of %s has no %s; leave that part out",
                         product_names[product], tcb_part_names[part]);
            return;
        }
    if (!tcb_reaches(&reported, minimum))
        check_failed(
            checks, "min-tcb",
            "the reported TCB, %s, is below %s (%s); have the host updated, or accept less with --min-tcb",
            tcb_format(&reported).text, tcb_format(minimum).text, whose);
    else if (!tcb_reaches(&at_launch, minimum))
        check_failed(checks, "min-tcb", "the TCB at launch, %s, is below %s (%s); relaunch the guest",
                     tcb_format(&at_launch).text, tcb_format(minimum).text, whose);
    else
        check_passed(checks, "min-tcb", "the TCB is at least %s (%s), and was at launch",
                     tcb_format(minimum).text, whose);
}

static void check_min_tcb(const ReportDemands *demands, const Report *report, Product product,
                          Checks *checks) {
    const Processor *processor = report_processor(report, product);
    Tcb shipped = processor ? processor_minimum_tcb(processor) : empty_tcb,
        reported = tcb_decode(product, report->reported_tcb);

    Minimum own;

    if (!checks_require(checks, REQUIRED_MIN_TCB))
        return;
    if (!product_is_supported(product)) {
        check_not_made(checks, "min-tcb", "this release cannot read the TCB of that processor (%s)",
                       product_names[product]);
    } else if (demands->min_tcb.count > 0) {
        if (sum_minimums(&demands->min_tcb, "min-tcb", report, product, &own, checks))
            hold_to_tcb(report, product, &own.tcb, "from --min-tcb", checks);
        if (!tcb_reaches(&reported, &shipped))
            checks_warn(checks, "the firmware is older than nsev's own minimum, %s, and has known holes",
                        tcb_format(&shipped).text);
    } else if (processor) {
        hold_to_tcb(report, product, &shipped,
                    short_text("for %s, from %s and %s", processor->name, processor->snp.source,
                               processor->microcode.source)
                        .text,
                    checks);
    } else {
        check_not_made(checks, "min-tcb",
                       "nsev has no minimum for this stepping of %s; give --product and --min-tcb",
                       product_names[product]);
    }
}

static void check_mitigations(const ReportDemands *demands, const Report *report, Product product,
                              Checks *checks) {
    uint64_t at_launch = REPORT_NUMBER(report, launch_mitigations),
             current = REPORT_NUMBER(report, current_mitigations);
    Minimum own;

    if (demands->mitigations.count == 0)
        check_not_made(checks, "mitigations", "none is demanded beyond the TCB; give --mitigations");
    else if (!sum_minimums(&demands->mitigations, "mitigations", report, product, &own, checks))
        return;
    else if (!report_has_mitigations(report))
        check_failed(checks, "mitigations", "a report before version 5 shows none; have the host updated");
    else if (own.mitigations & ~(at_launch & current))
        check_failed(checks, "mitigations",
                     "0x%" PRIx64 " is demanded, but the host had 0x%" PRIx64
                     " at launch, and has 0x%" PRIx64,
                     own.mitigations, at_launch, current);
    else
        check_passed(checks, "mitigations", "0x%" PRIx64 " is in place, and was at launch", own.mitigations);
}

static void check_platform_info(const ReportDemands *demands, uint64_t info, Checks *checks) {
    uint64_t demanded = demands->features_on | demands->features_off,
             wrong = (info ^ demands->features_on) & demanded;

    if (demanded == 0)
        check_not_made(checks, "platform-info", "the host may be set up in any way; give --platform-info");
    else if (wrong != 0)
        check_failed(checks, "platform-info", "it is 0x%" PRIx64 ", in which %s is %s", info,
                     platform_feature_names[__builtin_ctzll(wrong)],
                     info & wrong & -wrong ? "set" : "not set");
    else
        check_passed(checks, "platform-info", "0x%" PRIx64 " is as demanded", info);
    if (!((info | demanded) & PLATFORM_ALIAS_CHECK))
        checks_warn(checks,
                    "the platform has not checked its memory for aliases, which an altered module can "
                    "make; to refuse such, give --platform-info alias-check");
}

/* A report that the host itself requested has no valid VMPL, and --skip cannot excuse that. */
static void check_vmpl(const ReportDemands *demands, uint64_t vmpl, Checks *checks) {
    if (vmpl > VMPL_MAX)
        check_failed(checks, "vmpl",
                     "0x%" PRIx64 " is no level of a guest, so the guest did not ask for this report", vmpl);
    else if (!checks_require(checks, REQUIRED_VMPL))
        return;
    else if (vmpl != demands->vmpl)
        check_failed(checks, "vmpl",
                     "the report is for VMPL %" PRIu64 ", not %" PRIu64
                     "; to accept that, give --vmpl %" PRIu64,
                     vmpl, demands->vmpl, vmpl);
    else
        check_passed(checks, "vmpl", "the guest asked for the report, at VMPL %" PRIu64, vmpl);
}

static void check_data(Checks *checks, const char *name, const uint8_t *found, const uint8_t *wanted,
                       size_t size, const char *if_none) {
    if (!wanted)
        check_not_made(checks, name, "%s; give --%s", if_none, name);
    else if (memcmp(found, wanted, size) != 0)
        check_failed(checks, name, "the report has %s, not the expected value", hex_format(found, size).text);
    else
        check_passed(checks, name, "it is the expected value");
}

/* Fails the check at the first field that differs. */
static bool id_matches(const IdFields *id, const Report *report, Checks *checks) {
    const struct {
        const char *name;
        bool demanded;
        const uint8_t *wanted, *found;
        size_t size;
    } fields[] = {
        {"ID key's digest", id->has_id_key, id->id_key, report->id_key_digest, SHA384_SIZE},
        {"author key's digest", id->has_author_key, id->author_key, report->author_key_digest, SHA384_SIZE},
        {"family id", id->has_family, id->family, report->family_id, ID_SIZE},
        {"image id", id->has_image, id->image, report->image_id, ID_SIZE},
    };
    uint64_t svn = REPORT_NUMBER(report, guest_svn);

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        if (fields[i].demanded && memcmp(fields[i].wanted, fields[i].found, fields[i].size) != 0) {
            if (bytes_are_zero(report->id_key_digest, SHA384_SIZE))
                check_failed(checks, "id-block", "the guest was launched with no ID block");
            else
                check_failed(checks, "id-block", "the %s is %s, but %s was expected", fields[i].name,
                             hex_format(fields[i].found, fields[i].size).text,
                             hex_format(fields[i].wanted, fields[i].size).text);
            return false;
        }
    if (!id->has_svn || (svn >= id->svn_min && svn <= id->svn_max))
        return true;
    check_failed(checks, "id-block", "the guest's SVN is %" PRIu64 ", but %s%" PRIu64 " was expected", svn,
                 id->svn_min < id->svn_max ? "at least " : "", id->svn_min);
    return false;
}

static void check_id_block(const IdFields *given, const LaunchPlan *domain, const Report *report,
                           Checks *checks) {
    if (!given->has_id_key && !given->has_author_key && !(domain && domain->id.has_id_key))
        check_not_made(checks, "id-block", "the host may have signed any; give --id-key or --author-key");
    else if (id_matches(given, report, checks) && (!domain || id_matches(&domain->id, report, checks)))
        check_passed(checks, "id-block", "it is signed with the expected key, and has the expected fields");
}

void demands_check(const ReportDemands *demands, const LaunchPlan *domain, const Report *report,
                   Product product, Checks *checks) {
    const uint8_t *domains_host_data = domain ? domain->host_data : NULL;

    check_product(demands, product, checks);
    check_signer(demands, domain, report_signer(report), checks);
    check_min_tcb(demands, report, product, checks);
    check_mitigations(demands, report, product, checks);
    check_platform_info(demands, REPORT_NUMBER(report, platform_info), checks);
    check_vmpl(demands, REPORT_NUMBER(report, vmpl), checks);
    check_data(checks, "host-data", report->host_data,
               demands->has_host_data ? demands->host_data : domains_host_data, sizeof(report->host_data),
               "the host may have set any");
    check_id_block(&demands->id, domain, report, checks);
}

void demands_check_report_data(const ReportDemands *demands, const Report *report, Checks *checks) {
    if (checks_require(checks, REQUIRED_REPORT_DATA))
        check_data(checks, "report-data", report->report_data,
                   demands->has_report_data ? demands->report_data : NULL, REPORT_DATA_SIZE,
                   "the report may be an old one, replayed");
}
