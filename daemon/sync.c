/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/sync.h"

#include "daemon/audit.h"
#include "daemon/launch-record.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "daemon/observe.h"
#include "daemon/reconcile.h"
#include "lib/base/text.h"
#include "lib/compat/compat.h"
#include "lib/domain/qemu-arguments.h"

/* Somebody who keeps changing a definition also keeps causing events, and so further syncs. */
#define REDEFINITIONS_MAX 4
#define QUESTIONS_MAX 3

static int on_inspected(Operation *operation, VirtCall *call);

static int inspect(Operation *operation) {
    return operation_call(operation, VIRT_INSPECT, NULL, NULL, on_inspected);
}

int sync_settle(Operation *operation, _unused_ VirtCall *call) {
    if (operation->kind == OPERATION_SYNC && observe_is_stuck(operation->manager, &operation->uuid))
        return operation_finish(operation);
    operation->settling = true;
    operation->attempts = 0;
    return inspect(operation);
}

void sync_request(Manager *manager, const Uuid *uuid, AdmissionMode render_mode) {
    Operation *operation;

    TAILQ_FOREACH (operation, &manager->operations, link)
        if (operation->kind == OPERATION_SYNC && !operation->begun && uuid_equal(&operation->uuid, uuid)) {
            if (render_mode != ADMIT_STORED_DEFINITION)
                operation->render_mode = render_mode;
            return;
        }

    if (!(operation = operation_new(manager, OPERATION_SYNC, uuid, sync_settle))) {
        reconcile_later(manager);
        return;
    }
    operation->render_mode = render_mode;
    operation_enqueue(operation);
}

/* Nothing is freed on a guess: a launch whose outcome is not known keeps what it holds. */
int sync_give_up(Operation *operation, _unused_ VirtCall *call) {
    Manager *manager = operation->manager;
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    if (operation->result != -ENOTCONN)
        log_result_about(LOG_WARNING, LOG_UUID(&operation->uuid), &operation->error, operation->result,
                         "cannot compare it with libvirt yet");
    if (operation->kind != OPERATION_SYNC &&
        ledger_find_claim(manager->ledger, &operation->uuid, &guest, &ignored) == 0 &&
        guest.expires_usec == 0 && (guest.state == GUEST_RESERVED || guest.state == GUEST_STARTING)) {
        guest.state = GUEST_UNKNOWN;
        ledger_update_claim(manager->ledger, &guest, &ignored);
    }
    manager->comparison_failed = true;
    reconcile_later(manager);
    return operation_finish(operation);
}

int sync_ask_qemu(Operation *operation, const Guest *guest, Step next) {
    /* QEMU 11 would launch it again by itself, unseen by any hook, and for a moment with a second ASID. */
    return operation_call(
        operation, launch_ends_at_reset(operation->manager, guest) ? VIRT_END_AT_RESET : VIRT_MONITOR,
        qemu_confirm_command(&operation->manager->target, guest->protection.choice), NULL, next);
}

int sync_store_answer(Operation *operation, const char *reply, Guest *ret) {
    Manager *manager = operation->manager;

    int r = ledger_find_claim(manager->ledger, &operation->uuid, ret, &operation->error);
    if (r != 0)
        return r;

    bool confirmed =
        qemu_reply_confirms(&manager->target, ret->protection.choice, ret->protection.debug, reply);
    if (!confirmed)
        audit_guest(manager, ret, "unconfirmed", "QEMU does not confirm its protection; it answered %.300s",
                    reply);
    ret->confirmation = confirmed ? CONFIRMATION_CONFIRMED : CONFIRMATION_DENIED;
    return ledger_update_claim(manager->ledger, ret, &operation->error);
}

static int on_answered(Operation *operation, VirtCall *call) {
    Guest guest;

    if (operation->overtaken || (call->result < 0 && ++operation->questions < QUESTIONS_MAX))
        return inspect(operation);
    /* A guest that is going away or is busy stays unconfirmed, and so is shown as unprotected, until its next
     * event. */
    if (call->result != 0) {
        log_result_about(LOG_WARNING, LOG_UUID(&operation->uuid), &call->error, call->result,
                         "cannot ask QEMU");
        return operation_finish(operation);
    }

    int r = sync_store_answer(operation, call->reply, &guest);
    return r != 0 ? r : observe_if_due(operation);
}

static int confirm_if_due(Operation *operation) {
    Guest guest;

    int r = ledger_find_claim(operation->manager->ledger, &operation->uuid, &guest, &operation->error);
    if (r < 0)
        return r;
    if (r == 0 && guest.managed && guest.confirmation == CONFIRMATION_PENDING &&
        guest.protection.choice.mechanism != MECHANISM_NONE && guest_runs(&guest))
        return sync_ask_qemu(operation, &guest, on_answered);
    return observe_if_due(operation);
}

/* A launch goes on without its record, which the next sync then makes. */
static int on_examined(Operation *operation, VirtCall *call) {
    if (operation->overtaken)
        return inspect(operation);

    int r = call->result != 0
                ? call->result
                : launch_record_store(operation->manager, &operation->uuid, call->reply, &call->error);
    if (r != 0) {
        log_result_about(LOG_WARNING, LOG_UUID(&operation->uuid), &call->error, r,
                         "cannot record its launch yet");
        if (r < 0)
            reconcile_later(operation->manager);
    }
    return confirm_if_due(operation);
}

static int record_if_due(Operation *operation, const char *live_xml) {
    _cleanup_free_ char *draft = NULL;

    int r = launch_record_draft(operation->manager, &operation->uuid, live_xml, &draft, &operation->error);
    if (r != 0)
        return r;
    return draft ? operation_call(operation, VIRT_EXAMINE, draft, NULL, on_examined)
                 : confirm_if_due(operation);
}

static GuestState guest_state_of(VirtState state) {
    static const GuestState states[] = {
        [VIRT_STARTING] = GUEST_STARTING,
        [VIRT_RUNNING] = GUEST_RUNNING,
        [VIRT_PAUSED] = GUEST_PAUSED,
        [VIRT_STOPPING] = GUEST_STOPPING,
    };

    return states[state];
}

/* Hot-plug calls no hook, so an unfit device can only be reported. */
static int check_devices(Manager *manager, const Domain *domain, Guest *guest) {
    _cleanup_(string_list_done) StringList problems = {0};

    int r = domain_check_live_devices(domain, &manager->target, guest->protection.choice, &problems);
    if (r != 0)
        return r;
    FOREACH_STRING (problem, &problems)
        if (!strstr(guest->problem, *problem) && strlen(guest->problem) < sizeof(guest->problem) / 2)
            audit_guest(manager, guest, "unfit-device", "%s", *problem);
    guest_set_problem(guest, &problems);
    return 0;
}

static int sync_claim(Operation *operation, const VirtInfo *info) {
    Manager *manager = operation->manager;
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error unreadable = {0};
    Guest guest;

    if (!virt_is_active(info)) {
        operation_wake(manager, &operation->uuid);
        return launch_release(manager, &operation->uuid, &operation->error);
    }
    /* The prepare hook speaks for a launch this young. */
    if (info->state == VIRT_STARTING)
        return 0;

    int found = ledger_find_claim(manager->ledger, &operation->uuid, &guest, &operation->error);
    /* Without its XML, a guest keeps what the hook gave it. */
    if (info->live_oversized) {
        guest.state = guest_state_of(info->state);
        return found != 0 ? MIN_OF(found, 0)
                          : ledger_update_claim(manager->ledger, &guest, &operation->error);
    }

    int r = found < 0 ? found : domain_parse(LIBVIRT_XML_SOURCE, info->live_xml, &domain, &unreadable);
    if (r != 0)
        return MIN_OF(r, 0);

    /* Metadata can be edited while a guest runs, so a claim is matched by what the guest really uses. */
    Choice choice = domain_choice_in_effect(domain);
    if (found == 0 && choice_equal(guest.protection.choice, choice) &&
        guest.memory_mib == domain->size.memory_mib) {
        guest.state = guest_state_of(info->state);
        guest.expires_usec = 0;
        if (guest.managed && choice.mechanism != MECHANISM_NONE) {
            r = check_devices(manager, domain, &guest);
            if (r == 0)
                r = observe_note_if_new(manager, domain, choice, &operation->error);
        }
        return r != 0 ? r : ledger_update_claim(manager->ledger, &guest, &operation->error);
    }
    if (!domain->managed && choice.mechanism == MECHANISM_NONE)
        return launch_release(manager, &operation->uuid, &operation->error);
    return launch_count(manager, domain, info->live_xml, guest_state_of(info->state), &operation->error);
}

/* Nobody would notice until a running guest's next start that its definition has been spoilt. */
static int store_definition(Operation *operation, const Guest *guest) {
    Manager *manager = operation->manager;
    _cleanup_free_ char *earlier = NULL;
    Guest claim;

    int r = ledger_read_definition_problem(manager->ledger, &guest->uuid, &earlier, &operation->error);
    if (r == 0)
        r = ledger_define(manager->ledger, guest, &operation->error);
    if (r != 0 || !*guest->problem || streq_ptr(earlier, guest->problem))
        return r;

    r = ledger_find_claim(manager->ledger, &guest->uuid, &claim, &operation->error);
    if (r == 0 && guest_runs(&claim))
        audit_event(manager, &(Event){.kind = "unstartable",
                                      .uuid = guest->uuid.text,
                                      .name = guest->name,
                                      .tenant = claim.tenant,
                                      .detail = guest->problem});
    return MIN_OF(r, 0);
}

static int store_oversized(Operation *operation, const char *managed_name) {
    Guest guest = {.uuid = operation->uuid, .managed = true};

    if (!managed_name)
        return ledger_undefine(operation->manager->ledger, &operation->uuid, &operation->error);

    int r = ledger_find_guest(operation->manager->ledger, operation->uuid.text, &guest, &operation->error);
    if (r < 0)
        return r;
    guest.protection = (Protection){0};
    TEXT_COPY(guest.name, managed_name);
    TEXT_COPY(guest.problem, DOMAIN_OVERSIZED);
    return store_definition(operation, &guest);
}

static int store_unrenderable(Operation *operation, const char *xml, const StringList *reasons) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    int r = domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, &ignored);
    if (r > 0)
        r = domain_parse(LIBVIRT_XML_SOURCE, xml, &domain, &ignored);
    if (r != 0)
        return r;
    guest_init(&guest, domain, NULL, GUEST_DEFINED);
    guest_set_problem(&guest, reasons);
    return store_definition(operation, &guest);
}

static int on_redefined(Operation *operation, VirtCall *call) {
    if (call->result == 0 || call->result == REFUSAL_BUSY || call->result == REFUSAL_NOT_FOUND) {
        free(operation->replaced_xml);
        operation->replaced_xml = call->result == 0 ? TAKE_PTR(call->expected) : NULL;
        return inspect(operation);
    }
    if (call->result == -ENOTCONN)
        return operation_check(operation, call);

    log_result_about(LOG_WARNING, LOG_UUID(&operation->uuid), &call->error, call->result,
                     "libvirt refuses its rendered XML");
    int r = store_unrenderable(operation, call->expected, &call->error.reasons);
    return r != 0 ? r : confirm_if_due(operation);
}

/* If defining the rendered XML gave back the old, its event would have us try for ever. */
static bool rendering_is_futile(Operation *operation, const char *xml) {
    Manager *manager = operation->manager;

    if (streq_ptr(xml, operation->replaced_xml) && ++operation->fruitless == REDEFINITIONS_MAX - 1)
        string_list_add(&manager->unrenderable, xml);
    return string_list_contains(&manager->unrenderable, xml);
}

/* Sets `ret_rendered` if the definition needs replacing. */
static int sync_definition(Operation *operation, const char *xml, char **ret_rendered) {
    Manager *manager = operation->manager;
    _cleanup_(domain_freep) Domain *outline = NULL, *domain = NULL;
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(error_done) Error invalid = {0};
    Guest guest;

    int r = xml ? domain_parse(LIBVIRT_XML_SOURCE, xml, &outline, &invalid) : 0;
    if (r < 0)
        return r;
    if (!outline || !outline->managed)
        return ledger_undefine(manager->ledger, &operation->uuid, &operation->error);

    r = domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, &invalid);
    if (r > 0)
        return store_unrenderable(operation, xml, &invalid.reasons);
    if (r == 0)
        r = manager_admit(manager, domain, operation->render_mode, &admission, &operation->error);
    if (r != 0)
        return r;

    if (rendering_differs(&admission.rendering) && !rendering_is_futile(operation, xml) &&
        operation->attempts++ < REDEFINITIONS_MAX) {
        FOREACH_STRING (change, &admission.rendering.changes)
            log_about(LOG_INFO, LOG_GUEST(domain), "%s", *change);
        FOREACH_STRING (warning, &admission.verdict.warnings)
            log_about(LOG_WARNING, LOG_GUEST(domain), "%s", *warning);
        *ret_rendered = TAKE_PTR(admission.rendering.xml);
        return 0;
    }

    guest_init(&guest, domain, &admission.verdict, GUEST_DEFINED);
    if (admission.rendering.changes.count > 0)
        TEXT_COPY(guest.problem, "libvirt does not keep the rendered XML, so the guest cannot start");
    return store_definition(operation, &guest);
}

static int on_inspected(Operation *operation, VirtCall *call) {
    _cleanup_free_ char *rendered = NULL;

    /* One domain that cannot be read is its own problem, and leaves the host in step. */
    int r = virt_is_oversized(&call->info) ? 0 : operation_check(operation, call);
    if (r == 0 && operation->overtaken)
        return inspect(operation);
    if (r == 0)
        r = sync_claim(operation, &call->info);
    if (r == 0)
        r = call->info.stored_oversized ? store_oversized(operation, call->info.managed_name)
                                        : sync_definition(operation, call->info.stored_xml, &rendered);
    if (r != 0)
        return r;
    if (rendered)
        return operation_call(operation, VIRT_REDEFINE, rendered, call->info.stored_xml, on_redefined);
    return record_if_due(operation, call->info.live_xml);
}
