/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/checks.h"

const char *const check_result_names[] = {"passed", "failed", "not-made", "skipped", NULL};
const char *const required_names[] = {"measurement", "kernel",         "report-data", "revocation", "min-tcb",
                                      "vmpl",        "l1-measurement", "guest",       NULL};

void checks_done(Checks *checks) {
    for (size_t i = 0; i < checks->count; i++)
        free(checks->items[i].detail);
    string_list_done(&checks->differences);
    string_list_done(&checks->warnings);
    string_list_done(&checks->not_measured);
    *checks = (Checks){0};
}

void checks_add(Checks *checks, const char *name, CheckResult result, const char *format, ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format);

    char *detail = raw && checks->count < CHECKS_MAX ? text_escape(raw) : NULL;
    checks->has_failure |= detail && result == CHECK_FAILED;
    if (detail)
        checks->items[checks->count++] = (Check){name, result, detail};
    else
        checks->incomplete = true;
}

bool checks_require(Checks *checks, Required check) {
    if (checks->skipped & REQUIRED_BIT(check)) {
        checks_add(checks, required_names[check], CHECK_SKIPPED, "it was waived with --skip");
        return false;
    }
    checks->required |= REQUIRED_BIT(check);
    return true;
}

void checks_add_root(Checks *checks, Product amds, bool named_by_tenant, const char *fingerprint) {
    if (amds != PRODUCT_UNKNOWN) {
        check_passed(checks, "root", "its fingerprint is that of AMD's root for %s", product_names[amds]);
    } else if (!named_by_tenant) {
        check_failed(checks, "root",
                     "it is not AMD's: its SHA-256 is %s; to trust it all the same, give it with --root",
                     fingerprint);
    } else {
        check_passed(checks, "root", "it is not AMD's, but the one given with --root");
        checks_warn(
            checks,
            "the root is not AMD's, so nothing shows that this is real SEV hardware; its SHA-256 is %s",
            fingerprint);
    }
}

static bool is_required(const Checks *checks, const Check *check) {
    int index = word_lookup(required_names, check->name);

    return index >= 0 && (checks->required & REQUIRED_BIT(index));
}

int checks_verdict(const Checks *checks, Error *error) {
    int result = 0;

    /* The check that could not be listed may be one that failed. */
    if (checks->incomplete || checks->differences.failed || checks->warnings.failed ||
        checks->not_measured.failed)
        return -ENOMEM;
    for (const Check *check = checks->items; check < checks->items + checks->count; check++)
        if (check->result == CHECK_FAILED)
            result = refuse(error, REFUSAL_UNVERIFIED, "%s: %s", check->name, check->detail);
    error_extend(error, &checks->differences);
    for (const Check *check = checks->items; check < checks->items + checks->count; check++)
        if (check->result == CHECK_NOT_MADE && is_required(checks, check))
            result = refuse(error, REFUSAL_UNVERIFIED, "%s: %s (or waive the check with --skip %s)",
                            check->name, check->detail, check->name);
    return result;
}

json_t *checks_to_json(const Checks *checks, bool valid) {
    json_t *list = json_array(), *skipped = json_array();

    for (const Check *check = checks->items; check < checks->items + checks->count; check++)
        json_build_item(&list, json_pack("{s:s, s:s, s:s}", "name", check->name, "result",
                                         check_result_names[check->result], "detail", check->detail));
    for (Required check = 0; check < _REQUIRED_MAX; check++)
        if (checks->skipped & REQUIRED_BIT(check))
            json_build_item(&skipped, json_string(required_names[check]));
    return json_pack("{s:b, s:o, s:o, s:o, s:o, s:o}", "valid", valid, "checks", list, "skipped", skipped,
                     "differences", json_from_string_list(&checks->differences), "warnings",
                     json_from_string_list(&checks->warnings), "not_measured",
                     json_from_string_list(&checks->not_measured));
}
