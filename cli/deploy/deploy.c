/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/deploy/attest.h"
#include "cli/deploy/remembered.h"
#include "cli/deploy/ssh.h"
#include "cli/deploy/transfer.h"
#include "cli/deploy/unlocking.h"
#include "lib/base/file.h"

static OPTION(forget_option, "forget", "OPTIONS", "Drop these options of an earlier deploy, as in skip,root",
              .repeatable = true);
static OPTION(force_option, "force", NULL, "Power a running guest off, and do not wait for it to shut down");
static OPTION(delete_data_option, "delete-data", NULL,
              "Also delete its data disk and your keys to it, for good");

/* Gives NULL if the host has no such guest. */
static int find_guest(const Deployment *deployment, json_t **ret, Error *error) {
    _cleanup_(error_done) Error failure = {0};

    int r = unlocking_show(deployment, ret, &failure);
    if (r == REFUSAL_NOT_FOUND)
        return 0;
    error_extend(error, &failure.reasons);
    return r;
}

/* Until systemd runs, nothing answers the power button, and nothing needs saving. */
static bool is_in_initrd(Deployment *deployment) {
    _cleanup_json_ json_t *status = NULL;

    conversation_ask(&(Conversation){.deployment = deployment}, json_pack("{s:s}", "request", "status"),
                     &status, NO_REASONS);
    return member_is(status, "state", init_state_names[INIT_LOCKED]) ||
           member_is(status, "state", init_state_names[INIT_FAILED]);
}

static int stop_guest(Deployment *deployment, json_t *guest, Error *error) {
    _cleanup_json_ json_t *result = NULL;

    if (!guest || member_is(guest, "state", "defined"))
        return 0;
    print_line(stderr, STYLE_PLAIN, "Stopping %s", deployment->name);
    return client_call(CALL_JOB, "Stop", &result, error, "sbu", member_text(deployment->record, "uuid"),
                       force_option.value || is_in_initrd(deployment), (uint32_t)unlocking_wait_sec());
}

/* A guest that already runs as it should is left alone. */
static int start_guest(Deployment *deployment, json_t **ret, Error *error) {
    const char *xml = member_text(deployment->record, "xml");
    _cleanup_json_ json_t *guest = NULL, *result = NULL;

    int r = find_guest(deployment, &guest, error);
    if (r == 0 && member_is(guest, "state", "running") && member_is(deployment->record, "started", xml))
        *ret = TAKE_PTR(guest);
    if (r != 0 || *ret || (r = stop_guest(deployment, guest, error)) != 0)
        return r;

    print_line(stderr, STYLE_PLAIN, "Starting %s", deployment->name);
    r = client_call(CALL_JOB, "Create", ret, error, "sa{ss}", xml, 1, "source", deployment->name);
    if (r == 0)
        r = client_call(CALL_JOB, "SetAutostart", &result, error, "sb",
                        member_text(deployment->record, "uuid"), true);
    if (r == 0)
        r = deployment_set(deployment, "started", json_string(xml));
    return r != 0 ? r : deployment_save(deployment, error);
}

/* Before anything is uploaded. */
static int ask_if_admissible(const Deployment *deployment, Error *error) {
    _cleanup_json_ json_t *plan = NULL, *namesake = NULL;

    if (client_call(CALL_QUERY, "Show", &namesake, NO_REASONS, "s", deployment->name) == 0 &&
        !member_is(namesake, "uuid", member_text(deployment->record, "uuid")))
        return refuse(error, REFUSAL_CONFLICT,
                      "the host has another guest named %s; name yours otherwise, and give --image",
                      deployment->name);

    int r = client_call(CALL_QUERY, "Render", &plan, error, "sa{ss}", member_text(deployment->record, "xml"),
                        1, "source", deployment->name);
    if (r == 0 && member_is(plan, "evidence", "rehearsed"))
        print_line(stderr, STYLE_WARNING,
                   "warning: the host is a rehearsal, so the guest cannot be attested");
    return r != 0 ? r : client_plan_result(plan, error);
}

/* Makes the keys and the record's launch, and changes nothing on the host. */
static int describe(Deployment *deployment, const Image *image, const Shape *shape, json_t *listing,
                    Error *error) {
    _cleanup_free_ char *prefix =
        text_format("%s%s", member_text(listing, "path_prefix"), transfer_prefix(deployment).text);

    int r = prefix ? transfer_check_disk(deployment, shape, listing, error) : -ENOMEM;
    if (r == 0)
        r = deployment_make_keys(deployment, error);
    if (r == 0)
        r = transfer_choose_files(deployment, image, shape, error);
    if (r == 0)
        r = domain_describe(deployment, image, shape, prefix, error);
    if (r == 0)
        r = attestation_check_options(deployment, error);
    return r != 0 ? r : ask_if_admissible(deployment, error);
}

static bool is_same_option(json_t *before, json_t *options, const char *name) {
    json_t *old = json_object_get(before, name), *new = json_object_get(options, name);

    return old == new || json_equal(old, new);
}

/* A host may have got another name. If it is another host, nothing could remove the guest from the first. */
static int check_same_place(const Deployment *deployment, json_t *before, json_t *listing, Error *error) {
    json_t *options = json_object_get(deployment->record, "options");

    if (json_object_size(before) == 0 || transfer_has_disk(deployment, listing) ||
        (is_same_option(before, options, host_option.name) &&
         is_same_option(before, options, owner_option.name)))
        return 0;
    return refuse(
        error, REFUSAL_CONFLICT,
        "%s has another host or tenant; give it up with 'nsevctl undeploy %s --delete-data', or name this "
        "guest otherwise and give --image",
        deployment->name, deployment->name);
}

static int provide(Deployment *deployment, json_t *old_options, Error *error) {
    _cleanup_json_ json_t *listing = NULL,
                          *old_files = json_incref(json_object_get(deployment->record, "files"));
    _cleanup_(image_done) Image image = NO_IMAGE;
    bool is_new = file_is_absent(deployment->directory.text);
    Shape shape;

    int r = image_open(option_or(&image_option, deployment->name), &image, error);
    if (r == 0)
        r = shape_from_options(&image, &shape, error);
    if (r == 0 && !old_files)
        r = ssh_check_name(deployment->name, host_option.value, error);
    if (r == 0)
        r = transfer_list(&listing, error);
    if (r == 0)
        r = check_same_place(deployment, old_options, listing, error);
    if (r == 0)
        r = describe(deployment, &image, &shape, listing, error);
    /* Such keys were made a moment ago, and nothing has used them. */
    if (r != 0 && is_new)
        store_remove(&deployment->directory, NO_REASONS);
    /* The UUID is stored before files are named after it. A guest that is running is unlocked until all are
     * there. */
    if (r != 0 || (!old_files && (r = deployment_save(deployment, error)) != 0))
        return r;

    /* A file that a guest still uses stays, and goes once that guest has stopped. */
    transfer_tidy(deployment, json_object_get(deployment->record, "files"), old_files, NO_REASONS);
    r = transfer_send(deployment, &image, &shape, listing, error);
    return r != 0 ? r : deployment_save(deployment, error);
}

static int command_deploy(char **operands, json_t **ret, Error *error) {
    _cleanup_(deployment_done) Deployment deployment = NO_DEPLOYMENT;
    _cleanup_json_ json_t *guest = NULL;

    int r = deployment_open(operands[0], true, &deployment, error);
    _cleanup_json_ json_t *old_options = json_copy(json_object_get(deployment.record, "options"));
    if (r == 0)
        r = remembered_update(json_object_get(deployment.record, "options"), &forget_option, error);
    if (r == 0)
        r = unlocking_prepare(&deployment, error);
    if (r == 0)
        r = provide(&deployment, old_options, error);
    if (r == 0)
        r = start_guest(&deployment, &guest, error);
    if (r == 0)
        r = transfer_tidy(&deployment, json_object_get(deployment.record, "files"), NULL, error);
    return r != 0 ? r : unlock_guest(&deployment, guest, ret, error);
}

static int remove_guest(Deployment *deployment, Error *error) {
    _cleanup_json_ json_t *guest = NULL, *result = NULL;

    int r = find_guest(deployment, &guest, error);
    if (r != 0 || !guest || (r = stop_guest(deployment, guest, error)) != 0)
        return r;
    return client_call(CALL_JOB, "Delete", &result, error, "sb", member_text(deployment->record, "uuid"),
                       false);
}

static int command_undeploy(char **operands, json_t **ret, Error *error) {
    _cleanup_(deployment_done) Deployment deployment = NO_DEPLOYMENT;
    bool everything = delete_data_option.value;

    int r = deployment_open(operands[0], false, &deployment, error);
    if (r == 0)
        r = unlocking_prepare(&deployment, error);
    if (r != 0 || (r = remove_guest(&deployment, error)) != 0)
        return r;

    for (const char *const *key = WORDS("xml", "initdata", "files", "started"); *key; key++)
        json_object_del(deployment.record, *key);
    ssh_forget_address(&deployment);
    r = deployment_save(&deployment, error);
    if (r == 0)
        r = transfer_tidy(&deployment, NULL, NULL, error);
    if (r == 0 && everything && (r = transfer_remove_disk(&deployment, error)) == 0)
        r = store_remove(&deployment.directory, error);
    if (r != 0)
        return r;
    *ret = json_pack("{s:s, s:b}", "name", operands[0], "data_deleted", everything);
    return *ret ? 0 : -ENOMEM;
}

static void print_undeployed(json_t *result) {
    printf(member_is_true(result, "data_deleted")
               ? "%s is gone, with its data and keys.\n"
               : "%s is undeployed. Its data disk and your keys stay, for the next deploy.\n",
           member_text(result, "name"));
}

const Command deploy_commands[] = {
    {"deploy", "NAME",
     "Run an image on a host, attest it and unlock it\n"
     "Afterwards 'ssh NAME' logs in. The options are kept, so a later deploy needs only those that change. "
     "A new image keeps the guest's data.",
     OPTION_LIST(&forget_option, &force_option, &wait_option, &deployment_options), command_deploy,
     print_unlocked},
    {"undeploy", "NAME",
     "Remove a deployed guest and its image from the host\nIts data disk and your keys stay.",
     OPTION_LIST(&delete_data_option, &force_option, &wait_option), command_undeploy, print_undeployed},
    {0},
};
