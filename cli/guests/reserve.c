/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/client.h"
#include "cli/common/describe.h"
#include "cli/guests/commands.h"

#define LIFETIME_DEFAULT_SEC 300

static OPTION(lifetime_option, "lifetime", "SECONDS", "How long the reservation lasts (default: 300)");

static int command_reserve(char **operands, json_t **ret, Error *error) {
    uint64_t lifetime = LIFETIME_DEFAULT_SEC;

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

const Command reserve_commands[] = {
    {"reserve", "FILE", "Reserve a domain's resources for a later start",
     OPTION_LIST(&request_options, &lifetime_option, &host_option), command_reserve, print_reservation},
    {"renew", "GUEST", "Give a reservation a new lifetime", OPTION_LIST(&lifetime_option, &host_option),
     command_renew, print_reservation},
    {0},
};
