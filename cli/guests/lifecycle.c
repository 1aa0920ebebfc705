/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"

static OPTION(paused_option, "paused", NULL,
              "Leave the guest paused until 'launch resume', so that its tenant can verify it first");
static OPTION(no_wait_option, "no-wait", NULL, "Do not wait; print a job number for 'nsevctl job'");
static OPTION(force_option, "force", NULL, "Power the guest off if it is running, as 'virsh destroy' does");
static OPTION(timeout_option, "timeout", "SECONDS",
              "How long to wait for the guest to shut down (default: 60)");

static int command_define(char **operands, json_t **ret, Error *error) {
    return client_call_for_file(operands[0], CALL_JOB, "Define", ret, error, "");
}

static int command_create(char **operands, json_t **ret, Error *error) {
    return client_call_for_file(operands[0], CALL_JOB, paused_option.value ? "CreatePaused" : "Create", ret,
                                error, "");
}

static int command_start(char **operands, json_t **ret, Error *error) {
    bool paused = paused_option.value, queued = no_wait_option.value;

    if (paused && queued)
        return refuse(error, REFUSAL_INVALID, "--paused and --no-wait do not go together; leave one out");
    return client_call(CALL_JOB,
                       paused   ? "StartPaused"
                       : queued ? "QueueStart"
                                : "Start",
                       ret, error, "s", operands[0]);
}

static int command_stop(char **operands, json_t **ret, Error *error) {
    uint64_t timeout = 60;

    int r = option_get_number(&timeout_option, 0, TIMEOUT_MAX_SEC, &timeout, error);
    if (r != 0)
        return r;
    return client_call(CALL_JOB, no_wait_option.value ? "QueueStop" : "Stop", ret, error, "sbu", operands[0],
                       force_option.value != NULL, (uint32_t)timeout);
}

static OPTION(reset_option, "force", NULL, "Reset the guest without asking it, as 'virsh reset' does");

static int command_reboot(char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Reboot", ret, error, "sb", operands[0], reset_option.value != NULL);
}

static void print_reboot(json_t *result) {
    print_remarks(result);
    print_line(stdout, STYLE_PLAIN, "Guest %s has been %s.", member_text(result, "name"),
               reset_option.value ? "reset" : "asked to reboot");
}

static int command_delete(char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Delete", ret, error, "sb", operands[0], force_option.value != NULL);
}

#define LIFETIME_DEFAULT_SEC 300

static OPTION(lifetime_option, "lifetime", "SECONDS", "How long the reservation lasts (default: 300)");
static OPTION(standing_option, "standing", NULL,
              "Hold them until the guest is deleted, even while it is stopped");

static int command_reserve(char **operands, json_t **ret, Error *error) {
    uint64_t lifetime = LIFETIME_DEFAULT_SEC;

    if (standing_option.value && lifetime_option.value)
        return refuse(error, REFUSAL_INVALID,
                      "a standing reservation has no lifetime; leave out one of the options");
    if (standing_option.value)
        return client_call_for_file(operands[0], CALL_JOB, "ReserveStanding", ret, error, "");

    int r = option_get_number(&lifetime_option, 0, UINT32_MAX, &lifetime, error);
    return r != 0
               ? r
               : client_call_for_file(operands[0], CALL_JOB, "Reserve", ret, error, "u", (uint32_t)lifetime);
}

static int command_renew(char **operands, json_t **ret, Error *error) {
    uint64_t lifetime = LIFETIME_DEFAULT_SEC;

    int r = option_get_number(&lifetime_option, 0, UINT32_MAX, &lifetime, error);
    return r != 0 ? r : client_call(CALL_JOB, "Renew", ret, error, "su", operands[0], (uint32_t)lifetime);
}

static void print_reservation(json_t *result) {
    print_outcome(result);
    if (json_object_get(result, "expires_in_sec"))
        printf("Start UUID %s within %" PRIu64 " s, or renew it.\n", member_text(result, "uuid"),
               member_number(result, "expires_in_sec"));
}

const Command lifecycle_commands[] = {
    {"define", "FILE", "Add protection to a domain and define it in libvirt",
     OPTION_LIST(&request_options, &host_option), command_define, print_outcome},
    {"create", "FILE", "Define a domain and start it\nA new guest that fails to start is not left defined.",
     OPTION_LIST(&request_options, &paused_option, &host_option), command_create, print_outcome},
    {"start", "GUEST",
     "Start a guest\nIts XML is first checked and updated for the host and policy as they are now.",
     OPTION_LIST(&no_wait_option, &paused_option, &host_option), command_start, print_outcome},
    {"stop", "GUEST", "Shut a guest down and free its resources",
     OPTION_LIST(&force_option, &timeout_option, &no_wait_option, &host_option), command_stop, print_outcome},
    {"reboot", "GUEST",
     "Ask a guest to reboot\nIt keeps its resources. An SEV-ES or SNP guest has to be attested again.",
     OPTION_LIST(&reset_option, &host_option), command_reboot, print_reboot},
    {"delete", "GUEST",
     "Remove a guest's definition or reservation\nIts disks, firmware variables and TPM state are kept.",
     OPTION_LIST(&force_option, &host_option), command_delete, print_outcome},
    {"reserve", "FILE", "Reserve a domain's resources for a later start",
     OPTION_LIST(&request_options, &lifetime_option, &standing_option, &host_option), command_reserve,
     print_reservation},
    {"renew", "GUEST", "Give a reservation a new lifetime", OPTION_LIST(&lifetime_option, &host_option),
     command_renew, print_reservation},
    {0},
};
