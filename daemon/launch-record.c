/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/launch-record.h"

#include <inttypes.h>
#include <time.h>

#include "daemon/launch.h"
#include "daemon/ledger/launches.h"
#include "daemon/sync.h"
#include "lib/attest/launch-inputs.h"
#include "lib/domain/qemu-arguments.h"

const char *launch_why_no_measurement(const Target *target, Choice choice) {
    if (choice.mechanism != MECHANISM_VIRTUALIZATION)
        return "the guest has no key of its own, so its launch is not measured";
    if (target->rehearse)
        return "this is a rehearsal, so nothing is measured";
    if (choice.variant == VARIANT_SNP)
        return "an SNP guest gives its measurement in a report, and gets its secrets once it runs";
    return NULL;
}

static bool is_active(const Guest *guest) {
    return guest->state != GUEST_DEFINED && guest->state != GUEST_RESERVED;
}

static int read_inputs(const char *xml, Choice choice, json_t **ret, Error *error) {
    static const char *const only_with_own_key[] = {"policy", "guest_features", "kvm_init", "vcpu_signature",
                                                    "vmsa_pool"};
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    bool own_key = choice.mechanism == MECHANISM_VIRTUALIZATION;

    int r = domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, error);
    if (r == 0)
        r = launch_plan_from_rendered(domain, choice.variant, &plan, error);
    if (r != 0)
        return r;

    plan.kernel_hashes &= own_key;
    *ret = launch_inputs_new(&plan);
    for (size_t i = 0; *ret && !own_key && i < ELEMENTSOF(only_with_own_key); i++)
        json_object_del(*ret, only_with_own_key[i]);
    return *ret ? 0 : -ENOMEM;
}

int launch_record_stamp(const Domain *domain, HexText *ret, Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};

    int r = launch_plan_from_rendered(domain, VARIANT_SNP, &plan, error);
    if (r != 0)
        return r;

    _cleanup_json_ json_t *inputs = launch_inputs_new(&plan);
    return inputs ? launch_inputs_stamp(inputs, ret, error) : -ENOMEM;
}

int launch_record_draft(Manager *manager, const Uuid *uuid, const char *live_xml, char **ret, Error *error) {
    _cleanup_json_ json_t *inputs = NULL, *draft = NULL;
    _cleanup_(error_done) Error unreadable = {0};
    _cleanup_free_ char *stored = NULL;
    Guest guest;

    int r = live_xml ? ledger_find_claim(manager->ledger, uuid, &guest, error) : REFUSAL_NOT_FOUND;
    if (r != 0 || !guest.managed || guest.launches == 0 ||
        guest.protection.choice.mechanism == MECHANISM_NONE || !guest_runs(&guest))
        return MIN_OF(r, 0);
    r = launches_read(manager->ledger, uuid, guest.launches, &stored, error);
    if (r != 0 || stored)
        return r;

    /* Metadata that was spoilt since the launch leaves it without inputs, but not without its measurement. */
    Choice choice = guest.protection.choice;
    r = read_inputs(live_xml, choice, &inputs, &unreadable);
    if (r < 0)
        return r;

    /* clang-format off */
    draft = json_pack("{s:I, s:I, s:s, s:s, s:b, s:b, s:O*, s:s*, s:s*, s:o}",
                      "launch", (json_int_t)guest.launches,
                      "time", (json_int_t)time(NULL),
                      "mechanism", mechanism_names[choice.mechanism],
                      "variant", variant_names[choice.variant],
                      "rehearsal", manager->target.rehearse,
                      "emulated", manager->target.host.emulated,
                      "inputs", inputs,
                      EXAMINE_STAMP, inputs && choice_has_ranges(choice) ? launch_published_stamp(uuid).text : NULL,
                      "no_measurement", launch_why_no_measurement(&manager->target, choice),
                      "problems", json_from_string_list(&unreadable.reasons));
    /* clang-format on */
    *ret = draft ? json_dumps(draft, JSON_COMPACT) : NULL;
    return *ret ? 0 : -ENOMEM;
}

/* The files without which QEMU does not start. */
static json_t *needed_files(const Domain *domain, json_t *inputs) {
    static const char *const booted[] = {"firmware", "kernel", "initrd"};
    _cleanup_(string_list_done) StringList paths = {0};

    for (size_t i = 0; i < ELEMENTSOF(booted); i++)
        if (json_string_length(json_object_get(inputs, booted[i])) > 0)
            string_list_add(&paths, json_string_value(json_object_get(inputs, booted[i])));
    FOREACH_CHILD (device, xml_find(domain->root, "devices")) {
        xmlNode *source = xml_is(device, "disk") ? xml_find(device, "source") : NULL;
        const char *path = xml_is(device, "emulator") ? xml_text(device) : xml_attribute(source, "file");

        path = path ? path : xml_attribute(source, "dev");
        if (path && !xml_attribute(source, "startupPolicy"))
            string_list_add(&paths, path);
    }
    return json_from_string_list(&paths);
}

int launch_record_foresee(const char *rendered_xml, Protection protection, char **ret, Error *error) {
    _cleanup_json_ json_t *inputs = NULL, *draft = NULL;
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = read_inputs(rendered_xml, protection.choice, &inputs, error);
    if (r == 0)
        r = domain_parse(LIBVIRT_XML_SOURCE, rendered_xml, &domain, error);
    if (r != 0)
        return r;
    draft =
        json_pack("{s:s, s:b, s:O, s:o}", "mechanism", mechanism_names[protection.choice.mechanism],
                  "attested", protection.attested, "inputs", inputs, "files", needed_files(domain, inputs));
    *ret = json_dumps(draft, JSON_COMPACT);
    return *ret ? 0 : -ENOMEM;
}

void launch_record_changes(json_t *last, json_t *next, StringList *changed) {
    json_t *before = json_object_get(last, "inputs"), *after = json_object_get(next, "inputs");
    json_t *mechanism = json_object_get(next, "mechanism");
    bool own_key = streq_ptr(json_string_value(mechanism), mechanism_names[MECHANISM_VIRTUALIZATION]);

    if (!json_equal(json_object_get(last, "mechanism"), mechanism)) {
        string_list_add(changed, "the mechanism");
        return;
    }
    if (!before || (!own_key && !json_is_true(json_object_get(next, "attested"))))
        return;

    /* L1's evidence covers the kernel as kernel hashes would. */
    if (!own_key)
        changed->failed |= json_object_set(before, "kernel_hashes", json_true()) < 0 ||
                           json_object_set(after, "kernel_hashes", json_true()) < 0;
    /* Only the launch turns "host-model" into a model. */
    if (!json_object_get(after, "vcpu_signature"))
        json_object_del(after, "vcpu_type");
    launch_inputs_name_changes(before, after, changed);
}

int launch_record_store(Manager *manager, const Uuid *uuid, const char *text, Error *error) {
    _cleanup_json_ json_t *record = json_loads(text, 0, NULL);

    if (!record)
        return -ENOMEM;
    return launches_add(manager->ledger, uuid,
                        (uint64_t)json_integer_value(json_object_get(record, "launch")), text, error);
}

static int refuse_unrecorded(const Guest *guest, uint64_t number, Error *error) {
    if (guest->launches == 0)
        return refuse(error, REFUSAL_NOT_FOUND, "the guest has not been launched yet; start it");
    if (number == guest->launches && is_active(guest))
        return refuse(error, REFUSAL_BUSY, "launch %" PRIu64 " is not recorded yet; try again", number);
    return refuse(error, REFUSAL_NOT_FOUND,
                  "there is no record of launch %" PRIu64 "; the latest is %" PRIu64
                  ", and of the last %d, those that succeeded are kept",
                  number, guest->launches, LAUNCHES_KEPT);
}

int launch_record_read(Manager *manager, const Guest *guest, uint64_t number, json_t **ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    number = number > 0 ? number : guest->launches;

    int r = number > guest->launches ? 0 : launches_read(manager->ledger, &guest->uuid, number, &text, error);
    if (r != 0 || !text)
        return r != 0 ? r : refuse_unrecorded(guest, number, error);

    _cleanup_json_ json_t *result =
        json_pack("{s:i, s:s, s:s, s:b}", "format", 1, "name", guest->name, "uuid", guest->uuid.text, "void",
                  number != guest->launches || !is_active(guest));
    if (json_object_update_new(result, json_loads(text, 0, NULL)) < 0)
        return -ENOMEM;
    *ret = TAKE_PTR(result);
    return 0;
}

static int check_vouchable(const Guest *guest, Error *error) {
    Choice choice = guest->protection.choice;

    if (!choice_has_ranges(choice))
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
        return refuse(error, REFUSAL_BUSY, "QEMU has not confirmed the guest's protection yet; try again");
    if (guest->confirmation == CONFIRMATION_DENIED)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "QEMU does not confirm the guest's protection; check its <emulator>");
    return 0;
}

int launch_record_vouch(Manager *manager, const Guest *guest, char **ret, Error *error) {
    _cleanup_json_ json_t *record = NULL;
    RangeSet ranges;

    int r = check_vouchable(guest, error);
    if (r == 0)
        r = launch_record_read(manager, guest, 0, &record, error);
    if (r == 0)
        r = ledger_read_ranges(manager->ledger, &guest->uuid, &ranges, error);
    if (r != 0)
        return r;

    const char *problem = json_string_value(json_array_get(json_object_get(record, "problems"), 0));
    if (problem)
        return refuse(error, REFUSAL_CONFLICT,
                      "nsevd cannot tell what was launched: %s; stop the guest, and start it again", problem);
    if (json_object_update_new(record, json_pack("{s:s, s:I, s:o}", "tenant", guest->tenant, "memory_mib",
                                                 (json_int_t)guest->memory_mib, "gpa",
                                                 range_set_to_json(&ranges))) < 0)
        return -ENOMEM;
    *ret = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    return *ret ? 0 : -ENOMEM;
}

int launch_check_present(Manager *manager, const Uuid *uuid, uint64_t number, Guest *ret, Error *error) {
    int r = ledger_find_claim(manager->ledger, uuid, ret, error);

    if (r == REFUSAL_NOT_FOUND || (r == 0 && !is_active(ret)))
        return refuse(error, REFUSAL_CONFLICT,
                      "the guest has no launch under way; start it with --paused, and attest that launch");
    if (r == 0 && number != 0 && number != ret->launches)
        return refuse(error, REFUSAL_CONFLICT,
                      "the guest is in launch %" PRIu64 ", so evidence of launch %" PRIu64
                      " is void; attest this one",
                      ret->launches, number);
    return r;
}
