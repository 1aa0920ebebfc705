/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/launch.h"

#include "daemon/audit.h"
#include "daemon/launch-record.h"
#include "daemon/log.h"
#include "daemon/observe.h"
#include "daemon/operation.h"
#include "daemon/sync.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/domain/qemu-arguments.h"

#define STAMP_COMMENT "# files "

/* The stamp goes with the ranges, as both are made just before QEMU starts, and must outlive nsevd. */
static int publish_ranges(Manager *manager, const Domain *domain, const RangeSet *ranges, Error *error) {
    _cleanup_free_ char *path = qemu_ranges_path(&domain->uuid),
                        *objects = qemu_ranges_format(&manager->target, ranges);
    HexText stamp;

    int r = path && objects ? launch_record_stamp(domain, &stamp, error) : -ENOMEM;
    if (r != 0)
        return r;

    _cleanup_free_ char *text = text_format("%s" STAMP_COMMENT "%s\n", objects, stamp.text);
    r = text ? file_replace(path, text) : -ENOMEM;
    return r < 0 ? fault(error, r, "cannot write the guest's address ranges") : 0;
}

static char *read_published(const Uuid *uuid) {
    _cleanup_free_ char *path = qemu_ranges_path(uuid);
    char *text = NULL;

    return path && file_read_all(path, MIB, &text) == 0 ? text : NULL;
}

static bool read_published_ranges(const Uuid *uuid, RangeSet *ret) {
    _cleanup_free_ char *text = read_published(uuid);

    return text && qemu_ranges_parse(text, ret);
}

HexText launch_published_stamp(const Uuid *uuid) {
    _cleanup_free_ char *text = read_published(uuid);
    char *comment = text ? strstr(text, STAMP_COMMENT) : NULL;
    HexText stamp = {0};

    if (comment)
        TEXT_COPY(stamp.text, text_trim(comment + strlen(STAMP_COMMENT)));
    return stamp;
}

int launch_list_published(StringList *uuids, Error *error) {
    _cleanup_(closedirp) DIR *directory = opendir(NSEV_GUEST_RUNTIME_DIR);

    if (!directory)
        return errno == ENOENT ? 0 : fault(error, -errno, "cannot list " NSEV_GUEST_RUNTIME_DIR);
    for (struct dirent *entry; (entry = readdir(directory));)
        if (strlen(entry->d_name) > UUID_LENGTH)
            string_list_addf(uuids, "%.*s", UUID_LENGTH, entry->d_name);
    return uuids->failed ? -ENOMEM : 0;
}

int launch_release(Manager *manager, const Uuid *uuid, Error *error) {
    _cleanup_free_ char *path = qemu_ranges_path(uuid);
    const Operation *job = operation_find_job(manager, uuid);
    Guest guest;

    /* The file goes first: it must never name addresses that are free. */
    if (!path)
        return -ENOMEM;
    if (unlink(path) < 0 && errno != ENOENT)
        return fault(error, -errno, "cannot remove %s", path);
    int r = ledger_find_claim(manager->ledger, uuid, &guest, error);
    if (r != 0 || guest.expires_usec > 0)
        return MIN_OF(r, 0);
    if (!job || job->kind != OPERATION_RELAUNCH || job->settling) {
        r = ledger_release(manager->ledger, uuid, "stopped", error);
        if (r == 0)
            log_about(LOG_INFO, LOG_GUEST(&guest), "released");
        return r;
    }

    guest.state = GUEST_RESERVED;
    guest.confirmation = CONFIRMATION_PENDING;
    return ledger_update_claim(manager->ledger, &guest, error);
}

/* One transaction, so that a launch costs one commit. */
static int claim(Manager *manager, const Domain *domain, const Guest *guest, const char *request,
                 const Amounts *cost, const RangeSet *ranges, ClaimMode mode, Error *error) {
    Choice choice = guest->protection.choice;

    int r = ledger_begin(manager->ledger, error);
    if (r != 0)
        return r;
    r = ledger_claim(manager->ledger, guest, request, cost, ranges, mode, error);
    if (r == 0 && guest->managed && guest->state != GUEST_RESERVED && choice.mechanism != MECHANISM_NONE)
        r = observe_note_launch(manager, domain, choice, error);
    return ledger_end(manager->ledger, r, error);
}

int launch_claim(Manager *manager, const Domain *domain, const char *request, const Verdict *verdict,
                 GuestState state, Error *error) {
    RangeSet ranges;
    Guest guest;

    /* A guest keeps the addresses that it has been promised. */
    int r = ledger_read_ranges(manager->ledger, &domain->uuid, &ranges, error);
    if (r != 0)
        return r;
    if (range_set_size(&ranges) != range_set_size(&verdict->ranges))
        ranges = verdict->ranges;

    guest_init(&guest, domain, verdict, state);
    r = claim(manager, domain, &guest, request, &verdict->cost, &ranges, CLAIM_IF_FREE, error);
    if (r == 0 && state == GUEST_STARTING && ranges.count > 0)
        r = publish_ranges(manager, domain, &ranges, error);
    return r;
}

/* Fills in what can still be learnt about one of nsev's own guests. */
static void describe_unadmitted(const char *xml, Guest *guest) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error ignored = {0};
    Choice choice = guest->protection.choice;

    if (domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, &ignored) == 0) {
        TEXT_COPY(guest->tenant, domain->request.tenant);
        guest->protection.attested = choice.mechanism == MECHANISM_VIRTUALIZATION &&
                                     domain_boots_kernel(domain) && domain->security.kernel_hashes;
    }
    if (choice.mechanism == MECHANISM_NONE) {
        TEXT_COPY(guest->problem,
                  "it asks for protection but runs without any, as nsev-hook never saw it start; stop "
                  "it, check that the hook is installed, and restart libvirtd");
        log_about(LOG_WARNING, LOG_GUEST(guest), "%s", guest->problem);
    }
}

int launch_count(Manager *manager, const Domain *domain, const char *xml, GuestState state, Error *error) {
    const Target *target = &manager->target;
    Choice choice = domain_choice_in_effect(domain);
    Amounts cost = host_guest_cost(&target->host, &target->settings, choice, domain->size.memory_mib,
                                   domain->size.vcpus);
    L1Grant l1 = qemu_arguments_grant(domain->root);
    RangeSet ranges = {0};
    Guest guest;

    l1.huge_pages = l1.present && domain->size.huge_pages;
    if (choice.mechanism == MECHANISM_VIRTUALIZATION)
        host_add_extra_cost(&target->host, choice.variant, &l1, domain->size.memory_mib,
                            domain_populates_memory(domain) != NULL, &cost);

    guest_init(&guest, domain, NULL, state);
    guest.nested_asids = l1.asids;
    guest.protection.choice = choice;
    guest.protection.debug = choice.mechanism == MECHANISM_PASSTHROUGH
                                 ? target->host.l1_debug == SUPPORT_YES
                                 : sev_policy_allows_debug(domain->security.variant, domain->security.policy);
    if (domain->managed)
        describe_unadmitted(xml, &guest);
    if (choice_has_ranges(choice))
        read_published_ranges(&domain->uuid, &ranges);
    return claim(manager, domain, &guest, NULL, &cost, &ranges, CLAIM_REGARDLESS, error);
}

static int prepare_unmanaged(Manager *manager, const Domain *domain, const char *xml, Error *error) {
    if (domain_choice_in_effect(domain).mechanism == MECHANISM_NONE)
        return 0;
    if (manager->policy.refuse_unmanaged)
        return refuse(error, REFUSAL_POLICY,
                      "this host's policy refuses SEV guests that are not nsev's; make it one with "
                      "'virsh dumpxml NAME | nsevctl define -'");
    return launch_count(manager, domain, xml, GUEST_STARTING, error);
}

/* Whether rendering the definition again would find room under another mechanism. */
static bool other_mechanism_has_room(Manager *manager, const char *xml, Mechanism refused) {
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error ignored = {0};

    return domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, &ignored) == 0 &&
           manager_admit(manager, domain, ADMIT_NOW, &admission, &ignored) == 0 &&
           admission.verdict.refusal == 0 && admission.verdict.protection.choice.mechanism != refused;
}

#define START_AGAIN "nsevd is rendering any stored definition now, so start again"

/* The XML may run only if rendering it would change nothing, so no marker in it needs to be believed. */
static int prepare_managed(Manager *manager, const Uuid *uuid, const char *xml, Request *ret_request,
                           Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, error);
    if (r != 0)
        return r;
    *ret_request = domain->request;
    if (strlen(xml) >= VIRT_STRING_MAX)
        return refuse(error, REFUSAL_UNFIT, DOMAIN_OVERSIZED);
    r = manager_admit(manager, domain, ADMIT_AS_WRITTEN, &admission, error);
    if (r != 0)
        return r;

    r = admission_result(&admission, error);
    if (r != 0 && other_mechanism_has_room(manager, xml, domain_choice_in_effect(domain).mechanism)) {
        sync_request(manager, uuid, ADMIT_DEFINITION);
        error_add(error, "the other mechanism would work; " START_AGAIN);
    } else if (r == 0 && admission.rendering.changes.count > 0) {
        sync_request(manager, uuid, ADMIT_STORED_DEFINITION);
        error_add(error, "this XML does not set up the protection that it asks for; " START_AGAIN);
        r = refuse(
            error, REFUSAL_UNFIT,
            "if it was defined or created just now, libvirtd lacks nsev's filter; see 'nsevctl doctor'");
    }
    return r != 0 ? r : launch_claim(manager, domain, NULL, &admission.verdict, GUEST_STARTING, error);
}

int launch_prepare(Manager *manager, const Uuid *uuid, const char *xml, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;

    launch_believe_releases(manager, uuid);
    operation_note_hook(manager, uuid);

    /* Not a refusal: only the hook knows whether a guest that we cannot read is nsev's to veto. */
    int r = domain_parse(LIBVIRT_XML_SOURCE, xml, &domain, error);
    if (r != 0 || !uuid_equal(&domain->uuid, uuid))
        return r < 0 ? r : -EBADMSG;

    r = domain->managed ? prepare_managed(manager, uuid, xml, &domain->request, error)
                        : prepare_unmanaged(manager, domain, xml, error);
    if (r != 0) {
        audit_refusal(manager, domain, r, error);
        operation_note_veto(manager, uuid, r, error);
    } else if (domain->managed) {
        Choice choice = domain_choice_in_effect(domain);

        log_about(LOG_INFO, LOG_GUEST(domain), "admitted to %s %s", variant_names[choice.variant],
                  mechanism_names[choice.mechanism]);
    }
    return r;
}

void launch_started(Manager *manager, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};
    Guest guest;

    operation_note_hook(manager, uuid);
    /* A job starts its guest paused, and sees to the state itself. */
    if (operation_find_job(manager, uuid))
        return;

    int r = ledger_find_claim(manager->ledger, uuid, &guest, &error);
    if (r == 0 && guest.state == GUEST_STARTING) {
        guest.state = GUEST_RUNNING;
        r = ledger_update_claim(manager->ledger, &guest, &error);
    }
    if (r < 0)
        log_result_about(LOG_ERR, LOG_UUID(uuid), &error, r, "cannot record its start");
    sync_request(manager, uuid, ADMIT_STORED_DEFINITION);
}

/* A release names no launch, and may be a late one from the last. So a sync has libvirt confirm it. */
void launch_ended(Manager *manager, const Uuid *uuid) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    operation_note_hook(manager, uuid);

    /* A reservation is for a launch still to come, so this release is not about it. */
    int r = ledger_find_claim(manager->ledger, uuid, &guest, &ignored);
    if (r == REFUSAL_NOT_FOUND || (r == 0 && guest.state == GUEST_RESERVED))
        return;
    sync_request(manager, uuid, ADMIT_STORED_DEFINITION);
    operation_note_release(manager, uuid);
}

bool launch_believe_releases(Manager *manager, const Uuid *only) {
    _cleanup_(error_done) Error ignored = {0};
    Operation *sync;
    bool any = false;

    TAILQ_FOREACH (sync, &manager->operations, link) {
        Guest guest;

        /* What fails here is left to the sync. */
        if (sync->released && (!only || uuid_equal(&sync->uuid, only)) &&
            ledger_find_claim(manager->ledger, &sync->uuid, &guest, &ignored) == 0 &&
            guest.state != GUEST_RESERVED)
            any |= launch_release(manager, &sync->uuid, &ignored) == 0;
    }
    return any;
}

bool launch_ends_at_reset(const Manager *manager, const Guest *guest) {
    return !manager->target.rehearse && guest->protection.choice.variant >= VARIANT_ES;
}

void launch_note_reset(Manager *manager, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};
    Guest guest;

    int r = ledger_find_claim(manager->ledger, uuid, &guest, &error);
    if (r != 0 || !guest.managed || !launch_ends_at_reset(manager, &guest))
        return;

    r = ledger_relaunch(manager->ledger, uuid, &error);
    if (r != 0)
        log_result_about(LOG_ERR, LOG_GUEST(&guest), &error, r, "cannot count its new launch");
    audit_guest(manager, &guest, "relaunched", "by QEMU, in place");
    sync_request(manager, uuid, ADMIT_STORED_DEFINITION);
}
