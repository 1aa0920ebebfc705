/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/launch-inputs.h"

#include <sys/stat.h>

static const struct {
    const char *path_key;
    const char *hash_key;
} files[] = {{"firmware", "firmware_sha256"}, {"kernel", "kernel_sha256"}, {"initrd", "initrd_sha256"}};

/* A path on the tenant's machine need not be UTF-8. */
static json_t *text_to_json(const char *text) {
    json_t *string = json_string(text ? text : "");
    _cleanup_free_ char *escaped = string || !text ? NULL : text_escape(text);

    return escaped ? json_string(escaped) : string;
}

json_t *launch_inputs_new(const LaunchPlan *plan) {
    json_t *inputs = json_pack("{s:s, s:o, s:b}", "variant", variant_names[plan->variant], "firmware",
                               text_to_json(plan->firmware), "kernel_hashes", plan->kernel_hashes);

    if (plan->kernel) {
        json_build_member(&inputs, "kernel", text_to_json(plan->kernel));
        json_build_member(&inputs, "initrd", text_to_json(plan->initrd));
        json_build_member(&inputs, "cmdline", text_to_json(plan->cmdline));
    }
    if (plan->from_domain || plan->variant != VARIANT_SEV) {
        json_build_member(&inputs, "vcpus", amount_to_json(plan->vcpus));
        json_build_member(&inputs, "vcpu_type", text_to_json(plan->vcpu_type));
    }
    if (plan->variant != VARIANT_SEV) {
        if (plan->vcpu_is_known)
            json_build_member(&inputs, "vcpu_signature", json_hex(plan->form.cpu_signature));
        json_build_member(&inputs, "guest_features", json_hex(plan->form.features));
        json_build_member(&inputs, "kvm_init", json_string(kvm_init_names[plan->form.kvm_init]));
    }
    if (plan->variant == VARIANT_ES)
        json_build_member(&inputs, "vmsa_pool", amount_to_json(plan->vmsa_pool));
    if (plan->from_domain)
        json_build_member(&inputs, "policy", json_hex(plan->policy));
    return inputs;
}

static int set_hash(json_t *inputs, const char *key, const uint8_t hash[static SHA256_SIZE]) {
    return json_object_set_new(inputs, key, json_string(hex_format(hash, SHA256_SIZE).text)) < 0 ? -ENOMEM
                                                                                                 : 0;
}

int launch_inputs_add_image(json_t *inputs, const LaunchPlan *plan, const LaunchImage *image, Error *error) {
    uint8_t firmware[SHA256_SIZE];
    const uint8_t *const hashes[ELEMENTSOF(files)] = {firmware, image->hashes.kernel, image->hashes.initrd};

    int r = sha256(image->firmware.bytes, image->firmware.size, firmware, error);
    for (size_t i = 0; r == 0 && i < (plan->kernel_hashes ? ELEMENTSOF(files) : 1); i++)
        r = set_hash(inputs, files[i].hash_key, hashes[i]);
    return r;
}

/* QEMU hashes no initrd as an empty one. The same goes here for a Xen guest's lack of firmware. */
static int add_file(json_t *inputs, size_t index, const char *path, Error *error) {
    uint8_t hash[SHA256_SIZE];
    int r = path ? sha256_file(path, hash, NULL, 0, error) : sha256("", 0, hash, error);

    return r != 0 ? r : set_hash(inputs, files[index].hash_key, hash);
}

int launch_inputs_add_plan(json_t *inputs, const LaunchPlan *plan, Error *error) {
    const char *const paths[ELEMENTSOF(files)] = {plan->firmware, plan->kernel, plan->initrd};
    int result = 0;

    for (size_t i = 0; i < ELEMENTSOF(files); i++)
        keep_first(&result, add_file(inputs, i, paths[i], error));
    return result;
}

int launch_inputs_add_files(json_t *inputs, Error *error) {
    int result = 0;

    for (size_t i = 0; i < ELEMENTSOF(files); i++) {
        const char *path = json_string_value(json_object_get(inputs, files[i].path_key));
        struct stat status;

        if (!path || (!*path && streq(files[i].path_key, "kernel")))
            continue;
        /* A device or a pipe may have no end. */
        if (*path && (*path != '/' || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))))
            keep_first(&result, refuse(error, REFUSAL_INVALID,
                                       "%s is not a regular file with an absolute path", path));
        else
            keep_first(&result, add_file(inputs, i, *path ? path : NULL, error));
    }
    return result;
}

/* Uses mtime and not ctime, since libvirt changes the files' owner during the launch. */
int launch_inputs_stamp(json_t *inputs, HexText *ret, Error *error) {
    uint64_t facts[ELEMENTSOF(files)][5] = {0};
    uint8_t hash[SHA256_SIZE];

    for (size_t i = 0; i < ELEMENTSOF(files); i++) {
        struct stat status;

        if (stat(member_text(inputs, files[i].path_key), &status) == 0)
            memcpy(facts[i],
                   (uint64_t[]){status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                                status.st_mtim.tv_nsec},
                   sizeof(facts[i]));
    }

    int r = sha256(facts, sizeof(facts), hash, error);
    if (r == 0)
        *ret = hex_format(hash, sizeof(hash));
    return r;
}

typedef enum InputScope {
    SCOPE_ALWAYS,
    SCOPE_KERNEL, /* it counts only with kernel hashes */
    SCOPE_VMSA,   /* only under ES and SNP */
} InputScope;

static const struct {
    const char *key;
    const char *name;
    InputScope scope;
} compared[] = {
    {"variant", "the variant", SCOPE_ALWAYS},
    {"firmware_sha256", "the firmware", SCOPE_ALWAYS},
    {"kernel_hashes", "the use of kernel hashes", SCOPE_ALWAYS},
    {"kernel_sha256", "the kernel", SCOPE_KERNEL},
    {"initrd_sha256", "the initrd", SCOPE_KERNEL},
    {"cmdline", "the command line", SCOPE_KERNEL},
    {"vcpus", "the number of vCPUs", SCOPE_VMSA},
    {"vcpu_signature", "the vCPU model", SCOPE_VMSA},
    {"guest_features", "the guest features value", SCOPE_VMSA},
    {"kvm_init", "the form of VMSA", SCOPE_VMSA},
    {"vmsa_pool", "the pool of VMSAs", SCOPE_VMSA},
    {"policy", "the policy", SCOPE_ALWAYS},
};

static bool in_scope(json_t *inputs, InputScope scope) {
    if (scope == SCOPE_KERNEL)
        return member_is_true(inputs, "kernel_hashes");
    return scope == SCOPE_ALWAYS || json_object_get(inputs, "kvm_init");
}

/* A model is compared by its signature, but shown by its name. A name alone means the host's own model. */
static json_t *shown_value(json_t *inputs, const char *key) {
    return json_object_get(inputs, streq(key, "vcpu_signature") ? "vcpu_type" : key);
}

static bool values_equal(const json_t *a, const json_t *b) {
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

void launch_say_difference(const char *name, json_t *expected, json_t *launched, StringList *differences) {
    _cleanup_free_ char *wanted = json_dumps(expected, JSON_ENCODE_ANY),
                        *got = json_dumps(launched, JSON_ENCODE_ANY);

    if (wanted && got)
        string_list_say(differences, "%s differs: expected %s, but the host launched %s", name, wanted, got);
    else
        differences->failed = true;
}

static bool input_differs(json_t *a, json_t *b, size_t index) {
    const char *key = compared[index].key;

    return shown_value(a, key) && shown_value(b, key) && in_scope(a, compared[index].scope) &&
           in_scope(b, compared[index].scope) &&
           !values_equal(json_object_get(a, key), json_object_get(b, key));
}

void launch_inputs_compare(json_t *expected, json_t *launched, StringList *differences) {
    for (size_t i = 0; i < ELEMENTSOF(compared); i++)
        if (input_differs(expected, launched, i))
            launch_say_difference(compared[i].name, shown_value(expected, compared[i].key),
                                  shown_value(launched, compared[i].key), differences);
}

void launch_inputs_name_changes(json_t *before, json_t *after, StringList *names) {
    for (size_t i = 0; i < ELEMENTSOF(compared); i++)
        if (input_differs(before, after, i))
            string_list_add(names, compared[i].name);
}

void launch_omissions(Variant variant, const LaunchPlan *plan, StringList *omissions) {
    if (!plan)
        string_list_say(omissions,
                        "the kernel, initrd and command line, unless the digest was made with kernel hashes");
    else if (!plan->kernel_hashes)
        string_list_say(
            omissions,
            "the kernel was not measured, nor its initrd and command line, so the host may boot any; %s",
            plan->from_domain ? "give the domain a <kernel> and attestation=\"hardware\"" : "give --kernel");
    if (variant == VARIANT_SEV)
        string_list_say(omissions, "the vCPUs, whose registers the host can read and change under SEV");
    string_list_say(omissions, "disks, UEFI variables, and all that the guest loads after its initrd");
    string_list_say(omissions, "the size of memory, the devices, and the ACPI and SMBIOS tables");
}
