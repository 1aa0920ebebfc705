/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Exports this host's capacity to monitoring systems and schedulers. docs/exports.md describes them. */

#include <ctype.h>
#include <time.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/host/metrics.h"

#define NFD_NAMESPACE "nsev.feature.node.kubernetes.io/"
#define NFD_LIFETIME_SEC 300

static OPTION(output_option, "output", "FILE", "Replace FILE in one step instead of printing");
static Option *const export_options[] = {&output_option, &host_option, NULL};

/* Names get a prefix unless the hardware is real, so that a request for real protection cannot match. */
static ShortText scheduler_name(const Export *export, const char *stem, const char *suffix) {
    const char *platform = export_platform(export);
    bool real = streq(platform, "hardware");

    return short_text("%s%s%s%s", real ? "" : platform, real ? "" : "-", stem, suffix);
}

static ShortText offer_name(const Export *export, Choice choice) {
    const char *generation = startswith(variant_names[choice.variant], "sev-");

    return scheduler_name(export, choice.mechanism == MECHANISM_VIRTUALIZATION ? "own-key-" : "shared-key-",
                          generation ? generation : variant_names[choice.variant]);
}

static ShortText pool_name(const Export *export, Pool pool) {
    return scheduler_name(export, pool_names[pool], streq(pool_unit(pool), "MiB") ? "-mib" : "");
}

static void write_nfd(Export *export) {
    time_t expiry = time(NULL) + NFD_LIFETIME_SEC;
    bool offers = false;
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&expiry, &(struct tm){0}));
    add_line(export, "# +expiry-time=%s", stamp);
    FOREACH_CHOICE (choice)
        if (export_offers(export, *choice)) {
            add_line(export, NFD_NAMESPACE "%s=true", offer_name(export, *choice).text);
            offers = true;
        }

    bool accepting =
        offers && !member_is_true(export->capacity, "cordoned") && !member_is_true(export->capacity, "stale");
    add_line(export, NFD_NAMESPACE "%s=%s", scheduler_name(export, "accepting", "").text,
             accepting ? "true" : "false");

    /* Totals, since the scheduler subtracts its own pods. */
    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (export_pool_total(export, pool) > 0) {
            add_line(export, "# +no-label");
            add_line(export, "nsev-%s=%" PRIu64, pool_name(export, pool).text,
                     export_pool_total(export, pool));
        }
}

static ShortText nova_name(ShortText name) {
    for (char *c = name.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

/* No traits: Nova would schedule on one, and then boot the guest from XML without <nsev:guest>. */
static void write_nova(Export *export) {
    add_line(export, "# Merge this with any other entry for $COMPUTE_NODE: two stop nova-compute.\n"
                     "meta:\n  schema_version: '1.0'\n"
                     "providers:\n  - identification:\n      uuid: '$COMPUTE_NODE'");

    size_t count = 0;
    for (Pool pool = 0; pool < _POOL_MAX; pool++) {
        /* Nova counts ASIDs itself, and Placement takes totals from 1 to INT32_MAX. */
        if (streq(pool_unit(pool), "slots") || export_pool_total(export, pool) == 0)
            continue;
        if (count++ == 0)
            add_line(export, "    inventories:\n      additional:");
        add_line(export, "        - CUSTOM_NSEV_%s:\n            total: %" PRIu64,
                 nova_name(pool_name(export, pool)).text, MIN_OF(export_pool_total(export, pool), INT32_MAX));
    }
}

static int run_export(void (*write_format)(Export *), json_t *guests, json_t **ret, Error *error) {
    _cleanup_json_ json_t *capacity = NULL;

    int r = client_call(CALL_QUERY, "Capacity", &capacity, error, "");
    if (r != 0)
        return r;

    Export export = {.capacity = capacity, .guests = guests};
    write_format(&export);

    /* A scheduler must never get partial output. */
    _cleanup_free_ char *text = export.lines.failed ? NULL : string_list_join(&export.lines, "\n");
    string_list_done(&export.lines);
    const char *path = output_option.value;
    _cleanup_json_ json_t *result = text ? json_pack("{s:s, s:s+, s:b}", "platform", export_platform(&export),
                                                     "text", text, "\n", "written", path != NULL)
                                         : NULL;
    r = !result ? -ENOMEM : path ? output_write(path, member_text(result, "text"), error) : 0;
    if (r == 0)
        *ret = TAKE_PTR(result);
    return r;
}

static int command_prometheus(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_json_ json_t *counts = NULL;

    int r = client_call(CALL_QUERY, "CountGuests", &counts, error, "");
    return r != 0 ? r : run_export(write_prometheus, counts, ret, error);
}

static int command_nfd(_unused_ char **operands, json_t **ret, Error *error) {
    return run_export(write_nfd, NULL, ret, error);
}

static int command_nova(_unused_ char **operands, json_t **ret, Error *error) {
    return run_export(write_nova, NULL, ret, error);
}

static void print_export(json_t *result) {
    if (!member_is_true(result, "written"))
        fputs(member_text(result, "text"), stdout);
}

const Command export_commands[] = {
    {"export prometheus", NULL, "Print capacity and counters as Prometheus metrics", export_options,
     command_prometheus, print_export},
    {"export nfd", NULL, "Print a Kubernetes Node Feature Discovery file", export_options, command_nfd,
     print_export},
    {"export nova", NULL, "Print a provider.yaml fragment for OpenStack Nova", export_options, command_nova,
     print_export},
    {0},
};
