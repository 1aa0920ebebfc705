/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/launch-record.h"

#include <time.h>

#include "daemon/ledger/launches.h"
#include "lib/attest/launch-inputs.h"

void launch_record_done(LaunchRecord *record) {
    json_decref(record->inputs);
    error_done(&record->problems);
    free(record->measurement.value);
    free(record->no_measurement);
    *record = (LaunchRecord){0};
}

const char *launch_why_no_measurement(const Target *target, Choice choice) {
    if (choice.mechanism != MECHANISM_VIRTUALIZATION)
        return "the guest has no key of its own, so its launch is not measured";
    if (!target_encrypts(target))
        return "this is a rehearsal, so nothing is measured";
    if (choice.variant == VARIANT_SNP)
        return "an SNP guest gives its measurement in a report, and gets its secrets once it runs";
    return NULL;
}

static int find_inputs(const Domain *domain, Choice choice, json_t **ret, Error *error) {
    static const char *const only_with_own_key[] = {"policy", "guest_features", "kvm_init", "vcpu_signature",
                                                    "vmsa_pool"};
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    bool own_key = choice.mechanism == MECHANISM_VIRTUALIZATION;

    int r = launch_plan_from_rendered(domain, choice.variant, &plan, error);
    if (r != 0)
        return r;

    plan.kernel_hashes &= own_key;
    *ret = launch_inputs_new(&plan);
    for (size_t i = 0; *ret && !own_key && i < ELEMENTSOF(only_with_own_key); i++)
        json_object_del(*ret, only_with_own_key[i]);
    return *ret ? 0 : -ENOMEM;
}

int launch_record_stamp(const Domain *domain, HexText *ret, Error *error) {
    _cleanup_json_ json_t *inputs = NULL;

    int r = find_inputs(domain, (Choice){MECHANISM_PASSTHROUGH, VARIANT_SNP}, &inputs, error);
    return r != 0 ? r : launch_inputs_stamp(inputs, ret, error);
}

int launch_record_read_inputs(LaunchRecord *record) {
    Choice choice = record->protection.choice;
    HexText now;

    int r = record->domain ? find_inputs(record->domain, choice, &record->inputs, &record->problems) : 0;
    if (r != 0 || !record->inputs)
        return MIN_OF(r, 0);
    if (launch_inputs_add_files(record->inputs, &record->problems) == -ENOMEM)
        return -ENOMEM;
    if (record->number == 0 || !choice_has_evidence(choice))
        return 0;

    /* The hashes match what QEMU loaded only if the files are unchanged since before the launch. */
    r = launch_inputs_stamp(record->inputs, &now, &record->problems);
    if (r == 0 && !streq(record->stamp.text, now.text))
        error_add(&record->problems,
                  "the firmware, kernel or initrd has changed since the launch, so its hash may not be "
                  "that of what runs");
    return r;
}

int launch_record_store(Core *core, const Uuid *uuid, const LaunchRecord *record, Error *error) {
    const Measurement *measurement = &record->measurement;
    Choice choice = record->protection.choice;

    /* clang-format off */
    _cleanup_json_ json_t *object = json_pack("{s:I, s:I, s:s, s:s, s:b, s:b, s:O*, s:s*, s:o}",
        "launch", (json_int_t)record->number,
        "time", (json_int_t)time(NULL),
        "mechanism", mechanism_names[choice.mechanism],
        "variant", variant_names[choice.variant],
        "rehearsal", !target_encrypts(core->target),
        "emulated", core->target->host.emulated,
        "inputs", record->inputs,
        "no_measurement", record->no_measurement ? record->no_measurement : launch_why_no_measurement(core->target, choice),
        "problems", json_from_string_list(&record->problems.reasons));
    if (measurement->value && json_object_update_new(object, json_pack("{s:s, s:I, s:I, s:I, s:I}",
        "measurement", measurement->value,
        "api_major", (json_int_t)measurement->api_major,
        "api_minor", (json_int_t)measurement->api_minor,
        "build_id", (json_int_t)measurement->build_id,
        "policy", (json_int_t)measurement->policy)) < 0)
        return -ENOMEM;
    /* clang-format on */

    _cleanup_free_ char *text = json_dumps(object, JSON_COMPACT);
    return text ? launches_add(core->ledger, uuid, record->number, text, error) : -ENOMEM;
}

static int refuse_unrecorded(const Guest *guest, uint64_t number, Error *error) {
    if (guest->launches == 0)
        return refuse(error, REFUSAL_NOT_FOUND, "the guest has not been launched yet; start it");
    if (number == guest->launches && guest_is_active(guest))
        return refuse(error, REFUSAL_BUSY, "launch %" PRIu64 " is not recorded yet; try again", number);
    return refuse(error, REFUSAL_NOT_FOUND,
                  "there is no record of launch %" PRIu64 "; the latest is %" PRIu64
                  ", and of the last %d, those that succeeded are kept",
                  number, guest->launches, LAUNCHES_KEPT);
}

int launch_record_load(Core *core, const Guest *guest, uint64_t number, json_t **ret, Error *error) {
    _cleanup_json_ json_t *stored = NULL;

    number = number > 0 ? number : guest->launches;

    int r = number > guest->launches ? 0 : launches_read(core->ledger, &guest->uuid, number, &stored, error);
    if (r != 0 || !stored)
        return r != 0 ? r : refuse_unrecorded(guest, number, error);

    *ret = json_pack("{s:i, s:s, s:s, s:b}", "format", 1, "name", guest->name, "uuid", guest->uuid.text,
                     "void", number != guest->launches || !guest_is_active(guest));
    return json_object_update(*ret, stored) < 0 ? -ENOMEM : 0;
}

void launch_record_name_changes(json_t *last, LaunchRecord *next, StringList *changed) {
    json_t *before = json_object_get(last, "inputs"), *after = next->inputs;
    Mechanism mechanism = next->protection.choice.mechanism;

    if (!streq_ptr(json_string_value(json_object_get(last, "mechanism")), mechanism_names[mechanism])) {
        string_list_add(changed, "the mechanism");
        return;
    }
    if (!before || (mechanism == MECHANISM_PASSTHROUGH && !next->protection.attested))
        return;

    /* L1's evidence covers a passthrough guest's kernel, so compare it as if it were measured. */
    if (mechanism == MECHANISM_PASSTHROUGH)
        changed->failed |= json_object_set(before, "kernel_hashes", json_true()) < 0 ||
                           json_object_set(after, "kernel_hashes", json_true()) < 0;
    /* libvirt resolves "host-model" only at launch, so the next CPU model cannot be compared yet. */
    if (!json_object_get(after, "vcpu_signature"))
        json_object_del(after, "vcpu_type");
    launch_inputs_name_changes(before, after, changed);
}
