/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdio.h>

#include "lib/domain/request.h"

/* NOLINTNEXTLINE(cert-int09-c): the gap is where the RequestFields go */
typedef enum Option {
    _OPTION_FIRST_REQUEST_FIELD, /* and the other RequestFields after it */
    OPTION_HOST_FACTS = _REQUEST_FIELD_MAX,
    OPTION_POLICY,
    OPTION_SETTINGS,
    OPTION_REHEARSE,
    OPTION_SYSROOT,
    OPTION_CPUID,
    OPTION_DOMCAPS,
    OPTION_LIBVIRT_VERSION,
    OPTION_FORCE,
    OPTION_TIMEOUT,
    OPTION_NO_WAIT,
    OPTION_LIFETIME,
    OPTION_REASON,
    OPTION_SINCE,
    OPTION_FOLLOW,
    OPTION_ALL,
    OPTION_DRY_RUN,
    OPTION_CHANGE_FIRMWARE,
    OPTION_FIRMWARE,
    OPTION_KERNEL,
    OPTION_INITRD,
    OPTION_APPEND,
    OPTION_VCPUS,
    OPTION_VCPU_TYPE,
    OPTION_GUEST_FEATURES,
    OPTION_KVM_INIT,
    OPTION_VMSA_POOL,
    OPTION_DOMAIN,
    OPTION_MEASUREMENT,
    OPTION_RECORD,
    OPTION_LAUNCH,
    OPTION_ALLOW_DEBUG,
    OPTION_REPORT_DATA,
    OPTION_NONCE,
    OPTION_L1_MEASUREMENT,
    OPTION_HOST_DATA,
    OPTION_MIN_TCB,
    OPTION_MITIGATIONS,
    OPTION_PLATFORM_INFO,
    OPTION_SIGNER,
    OPTION_ID_KEY,
    OPTION_AUTHOR_KEY,
    OPTION_FAMILY_ID,
    OPTION_IMAGE_ID,
    OPTION_MIN_GUEST_SVN,
    OPTION_VMPL,
    OPTION_SKIP,
    OPTION_CERT,
    OPTION_CHAIN,
    OPTION_ROOT,
    OPTION_CRL,
    OPTION_AT,
    OPTION_PRODUCT,
    OPTION_OFFLINE,
    OPTION_KDS,
    OPTION_PLATFORM,
    OPTION_KEYS,
    OPTION_SECRET,
    OPTION_OUTPUT,
    OPTION_PAUSED,
    OPTION_PACKET,
    OPTION_INTERVAL,
    OPTION_ONCE,
    OPTION_READY,
    OPTION_WORKLOAD,
    OPTION_RUNS,
    OPTION_IDLE,
    OPTION_CHART,
    OPTION_AGAINST_RUNNING,
    OPTION_HOST,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    _OPTION_MAX,
} Option;

#define TIMEOUT_MAX_SEC 86400

__extension__ typedef unsigned __int128 OptionSet;
#define OPTION_BIT(option) ((OptionSet)1 << (option))
#define OPTIONS_REQUEST (OPTION_BIT(_REQUEST_FIELD_MAX) - 1)
#define OPTIONS_COMMON (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_HELP))

_Static_assert(_OPTION_MAX <= 8 * sizeof(OptionSet), "an OptionSet has a bit for each");

#define GIVEN_OPTIONS_MAX 128

typedef struct GivenOption {
    Option option;
    const char *value;
} GivenOption;

typedef struct Arguments {
    const char *options[_OPTION_MAX];     /* NULL if not given; "" for a flag that is */
    GivenOption given[GIVEN_OPTIONS_MAX]; /* all in order, for those that may be repeated */
    size_t n_given;
    char **operands;
    size_t n_operands;
} Arguments;

/* Options may stand anywhere. Whatever could be read is filled in, even on failure. */
int arguments_parse(int argc, char *argv[], Arguments *ret, Error *error);
int arguments_check(const Arguments *arguments, const char *command, OptionSet allowed, Error *error);
/* For a command where an earlier value must not be passed over in silence. */
int arguments_refuse_repeats(const Arguments *arguments, OptionSet repeatable, Error *error);
/* Adds the words in every use of an option that takes a list with commas. */
int arguments_get_list(const Arguments *arguments, Option option, StringList *ret);
/* Gives _OPTION_MAX if none of the set was given. */
Option arguments_first_of(const Arguments *arguments, OptionSet set);
/* These leave `value` alone if the option was not given. */
int arguments_get_range(const Arguments *arguments, Option option, uint64_t min, uint64_t max,
                        uint64_t *value, Error *error);
int arguments_get_number(const Arguments *arguments, Option option, uint64_t max, uint64_t *value,
                         Error *error);
RequestOptions arguments_request(const Arguments *arguments);

const char *option_name(Option option);
void options_print_help(const char *command, OptionSet shown);
