/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/evidence.h"

#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"
#include "daemon/ledger/usage.h"
#include "lib/attest/evidence.h"

static int check_guest(const Guest *guest, Error *error) {
    Choice choice = guest->protection.choice;

    if (!choice_has_evidence(choice))
        return refuse(error, REFUSAL_UNSUPPORTED, "L1 vouches only for SNP passthrough guests; %s",
                      choice.mechanism == MECHANISM_VIRTUALIZATION
                          ? "the Secure Processor itself attests this one"
                          : "this one cannot be attested");
    if (!guest->protection.attested)
        return refuse(
            error, REFUSAL_UNSUPPORTED,
            "this launch was not admitted with attestation=\"software\"; ask for that, and start the "
            "guest again");
    if (guest->confirmation == CONFIRMATION_PENDING)
        return refuse(error, REFUSAL_BUSY,
                      "the hypervisor has not confirmed the guest's protection yet; try again");
    if (guest->confirmation == CONFIRMATION_DENIED)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "the hypervisor does not confirm the guest's protection; see 'nsevctl why'");
    return 0;
}

/* Builds the text whose hash goes into the report: the launch record and the guest's resources. */
static int describe(Core *core, const Guest *guest, const char *answer, char **ret, Error *error) {
    _cleanup_json_ json_t *record = NULL;
    RangeSet ranges;

    int r = launch_record_load(core, guest, 0, &record, error);
    if (r == 0)
        r = ledger_read_ranges(core->ledger, &guest->uuid, &ranges, error);
    if (r != 0)
        return r;

    const char *problem = json_string_value(json_array_get(json_object_get(record, "problems"), 0));
    if (problem)
        return refuse(error, REFUSAL_CONFLICT,
                      "nsevd cannot tell what was launched: %s; stop the guest, and start it again", problem);
    if (json_object_update_new(record, json_pack("{s:s, s:I, s:o, s:s*}", "tenant", guest->tenant,
                                                 "memory_mib", (json_int_t)guest->memory_mib, "gpa",
                                                 range_set_to_json(&ranges), "answer", answer)) < 0)
        return -ENOMEM;
    *ret = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    return *ret ? 0 : -ENOMEM;
}

int evidence_begin(Core *core, const Uuid *uuid, uint64_t launch, const char *nonce, Evidence *ret,
                   Error *error) {
    Nonce parsed;
    Guest guest;

    int r = nonce_parse("the nonce", nonce, &parsed, error);
    if (r == 0)
        r = launch_check_present(core, uuid, launch, &guest, error);
    if (r == 0)
        r = check_guest(&guest, error);
    if (r == 0)
        r = describe(core, &guest, ret->question.answer, &ret->record, error);
    if (r != 0)
        return r;
    ret->uuid = *uuid;
    ret->launch = guest.launches;
    return evidence_bind(&parsed, ret->record, ret->report_data, error);
}

int evidence_end(Core *core, const Evidence *evidence, int result, Error *error) {
    Guest guest;

    core->l1_reports_lost |= result == OWN_REPORTS_LOST;
    return result != 0 ? result
                       : launch_check_present(core, &evidence->uuid, evidence->launch, &guest, error);
}
