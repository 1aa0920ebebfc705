/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/remembered.h"

#include "cli/common/client.h"
#include "cli/common/shared-options.h"
#include "cli/tenant/certificates.h"
#include "cli/tenant/report-options.h"

#define OPTIONS_MAX 48

OPTION(image_option, "image", "NAME", "Image to run (default: the one with the guest's name)");
OPTION(owner_option, "tenant", "NAME", "For root on the host: the tenant whose guest this is");
OPTION(mechanism_option, "mechanism", "WHICH",
       "Whether the guest has its own key or shares L1's: virtualization (default) or passthrough");
OPTION(memory_option, "memory", "SIZE", "The guest's RAM (default: 2G, or 8G for an L1)");
OPTION(vcpus_option, "vcpus", "NUMBER", "Number of vCPUs (default: 2)");
OPTION(cpu_option, "vcpu-type", "MODEL", "QEMU's CPU model (default: EPYC-Milan)");
OPTION(disk_option, "disk", "SIZE", "The encrypted disk for all that the guest writes (default: 10G)");
OPTION(network_option, "network", "NAME", "The host's libvirt network to join (default: default)");
OPTION(ssh_key_option, "ssh-key", "FILE", "Public keys that may log in as root, besides the one that is made",
       .repeatable = true);
OPTION(as_l1_option, "as-l1", NULL, "Run a provider's L1 on an L0");
OPTION(asids_option, "asids", "NUMBER", "How many guests with their own key that L1 may run (default: 8)");
OPTION(window_option, "window", "SIZE",
       "How much of that L1's RAM is for passthrough guests (default: none)");
OPTION(trusted_l1_option, "l1-measurement", "HEX",
       "For passthrough: the measurement of the L1 that you trust, from its provider");
OPTION(waive_option, "skip", "CHECKS", "Required checks to skip, separated by commas: revocation or min-tcb",
       .repeatable = true);

static OPTION_GROUP(guest_options, "The guest:", &image_option, &owner_option, &mechanism_option,
                    &memory_option, &vcpus_option, &cpu_option, &disk_option, &network_option,
                    &ssh_key_option, &as_l1_option, &asids_option, &window_option);
static OPTION_GROUP(trust_options, "What its report must say:", &trusted_l1_option, &processor_options,
                    &waive_option, &crl_option, &settings_option);
OPTION_GROUP(deployment_options, NULL, &host_option, &guest_options, &trust_options, &certificate_options);

/* Returns the end of the list. */
static Option **flatten(const Option *group, Option **list) {
    for (Option *const *member = group->members; *member; member++)
        if ((*member)->members)
            list = flatten(*member, list);
        else
            *list++ = *member;
    return list;
}

/* The watcher reads a file later, and from another directory. */
static int add_value(json_t **values, const Option *option, const char *given, Error *error) {
    _cleanup_free_ char *path = NULL;

    if (streq_ptr(option->placeholder, "FILE") &&
        (!(path = realpath(given, NULL)) || startswith(path, "/dev/")))
        return refuse(error, REFUSAL_INVALID, "--%s is read again later, and %.200s is not a file; give one",
                      option->name, given);
    if (!text_is_valid(path ? path : given))
        return refuse(error, REFUSAL_INVALID, "--%s is not UTF-8 text; check the terminal's encoding",
                      option->name);
    json_build_item(values, json_string(path ? path : given));
    return 0;
}

int remembered_update(json_t *kept, const Option *forget, Error *error) {
    _cleanup_(string_list_done) StringList forgotten = {0};
    const char *names[OPTIONS_MAX + 1] = {0};
    Option *all[OPTIONS_MAX + 1] = {0};
    int index;

    flatten(&deployment_options, all);
    for (size_t i = 0; all[i]; i++)
        names[i] = all[i]->name;

    int r = option_get_list(forget, &forgotten);
    keep_first(&r, options_refuse_repeats(all, error));
    FOREACH_STRING (name, &forgotten)
        if (r == 0 && (r = option_find_word(forget, names, *name + strspn(*name, "-"), &index, error)) == 0)
            json_object_del(kept, names[index]);

    for (Option **option = all; r == 0 && *option; option++) {
        _cleanup_json_ json_t *values = json_array();

        FOREACH_STRING (value, &(*option)->values)
            keep_first(&r, add_value(&values, *option, *value, error));
        if (r == 0 && (*option)->value && json_object_set(kept, (*option)->name, values) < 0)
            r = -ENOMEM;
    }
    return r;
}

int remembered_apply(json_t *kept) {
    Option *all[OPTIONS_MAX + 1] = {0};

    flatten(&deployment_options, all);
    for (Option **option = all; *option; option++) {
        StringList *values = &(*option)->values;

        string_list_done(values);
        FOREACH_ITEM (value, kept, (*option)->name)
            string_list_add(values, json_is_string(value) ? json_string_value(value) : "");
        if (values->failed)
            return -ENOMEM;
        (*option)->value = values->count > 0 ? values->items[values->count - 1] : NULL;
    }
    return 0;
}

int remembered_mechanism(bool *ret_passthrough, Error *error) {
    int index = 0;

    int r = mechanism_option.value ? option_find_word(&mechanism_option, mechanism_names + 1,
                                                      mechanism_option.value, &index, error)
                                   : 0;
    *ret_passthrough = index + 1 == MECHANISM_PASSTHROUGH;
    return r;
}
