/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"

#define LIFETIME_DEFAULT_SEC 300

static int command_reserve(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t lifetime = LIFETIME_DEFAULT_SEC;

    int r = arguments_get_number(arguments, OPTION_LIFETIME, UINT32_MAX, &lifetime, error);
    return r != 0
               ? r
               : client_call_with_domain(CALL_JOB, "Reserve", arguments, ret, error, "u", (uint32_t)lifetime);
}

static int command_renew(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t lifetime = LIFETIME_DEFAULT_SEC;

    int r = arguments_get_number(arguments, OPTION_LIFETIME, UINT32_MAX, &lifetime, error);
    return r != 0
               ? r
               : client_call(CALL_JOB, "Renew", ret, error, "su", arguments->operands[0], (uint32_t)lifetime);
}

static void print_reservation(json_t *result) {
    print_outcome(result);
    if (json_object_get(result, "expires_in_sec"))
        printf("Start UUID %s within %" PRIu64 " s, or renew it.\n", member_text(result, "uuid"),
               member_number(result, "expires_in_sec"));
}

const Command reserve_commands[] = {
    {"reserve", "FILE", "Hold what a domain needs, for a start that is to come",
     OPTIONS_REQUEST | OPTION_BIT(OPTION_LIFETIME), command_reserve, print_reservation},
    {"renew", "GUEST", "Give a reservation a new lifetime", OPTION_BIT(OPTION_LIFETIME), command_renew,
     print_reservation},
    {0},
};
