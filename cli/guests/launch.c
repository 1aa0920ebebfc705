/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The host's side of attestation. These commands never see a tenant's keys. */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/attest/evidence.h"

static OPTION(launch_option, "launch", "NUMBER", "Launch number (default: the latest)");
static OPTION(nonce_option, "nonce", "HEX",
              "The tenant's 16 to 64 random bytes, which prove that the evidence is fresh");
static OPTION(packet_option, "packet", "FILE",
              "Encrypted secrets, as written by the tenant's 'session seal'");

static int command_platform(_unused_ char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "GetPlatform", ret, error, "");
}

static int call_for_launch(const char *method, char **operands, json_t **ret, Error *error) {
    uint64_t launch = 0;

    int r = option_get_number(&launch_option, 0, INT64_MAX, &launch, error);
    return r != 0 ? r : client_call(CALL_JOB, method, ret, error, "st", operands[0], launch);
}

static int command_show(char **operands, json_t **ret, Error *error) {
    return call_for_launch("GetLaunch", operands, ret, error);
}

static int command_resume(char **operands, json_t **ret, Error *error) {
    return call_for_launch("Resume", operands, ret, error);
}

static int command_evidence(char **operands, json_t **ret, Error *error) {
    const char *text = nonce_option.value;
    uint64_t launch = 0;
    Nonce nonce;

    int r = text ? nonce_parse("--nonce", text, &nonce, error)
                 : refuse(error, REFUSAL_INVALID,
                          "--nonce is missing; the tenant makes one with 'openssl rand -hex 32'");
    keep_first(&r, option_get_number(&launch_option, 0, INT64_MAX, &launch, error));
    if (r != 0)
        return r;
    return client_call(CALL_JOB, "GetEvidence", ret, error, "sts", operands[0], launch,
                       hex_format(nonce.bytes, nonce.size).text);
}

static int command_inject(char **operands, json_t **ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};
    uint64_t launch = 0;

    if (!packet_option.value)
        return refuse(error, REFUSAL_INVALID,
                      "--packet is missing; give it what 'nsevctl session seal' wrote");

    int r = document_read(&file, packet_option.value, error);
    if (r != 0)
        return r;
    json_file_require(&file, file.root, "header");
    json_file_require(&file, file.root, "payload");
    json_file_get_number(&file, file.root, "launch", 1, UINT32_MAX, &launch);

    const char *header = json_file_get_string(&file, file.root, "header"),
               *payload = json_file_get_string(&file, file.root, "payload");
    if (file.result != 0)
        return file.result;
    return client_call(CALL_JOB, "InjectSecret", ret, error, "stss", operands[0], launch, header, payload);
}

static void add_file(Table *table, const char *label, json_t *inputs, const char *path_key,
                     const char *hash_key) {
    const char *path = member_text(inputs, path_key), *hash = member_text(inputs, hash_key);

    if (*path)
        table_add_field(table, label, "%s%s%s", path, *hash ? ", SHA-256 " : "", hash);
}

static void print_launch(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "ll"};
    json_t *inputs = json_object_get(result, "inputs");

    table_add_field(&table, "Launch", "%" PRIu64 " of %s%s", member_number(result, "launch"),
                    member_text(result, "name"),
                    member_is_true(result, "void") ? "; it has ended, so its evidence is void" : "");
    table_add_field(&table, "Protection", "%s%s%s%s", member_text(result, "variant"),
                    has_mechanism(result) ? " " : "",
                    has_mechanism(result) ? member_text(result, "mechanism") : "",
                    member_is_true(result, "rehearsal")  ? ", rehearsed: nothing is encrypted"
                    : member_is_true(result, "emulated") ? ", on an emulated machine"
                                                         : "");
    add_file(&table, "Firmware", inputs, "firmware", "firmware_sha256");
    add_file(&table, "Kernel", inputs, "kernel", "kernel_sha256");
    add_file(&table, "Initrd", inputs, "initrd", "initrd_sha256");
    if (*member_text(inputs, "cmdline"))
        table_add_field(&table, "Command line", "%s", member_text(inputs, "cmdline"));
    if (inputs) {
        table_add_field(&table, "Kernel hashes", "%s",
                        member_is_true(inputs, "kernel_hashes") ? "yes"
                                                                : "no, so the kernel was not measured");
        table_add_field(&table, "vCPUs", "%" PRIu64 " of %s", member_number(inputs, "vcpus"),
                        member_text(inputs, "vcpu_type"));
    }
    if (json_object_get(inputs, "kvm_init"))
        table_add_field(&table, "VMSA", "assumed to be %s, with features %s", member_text(inputs, "kvm_init"),
                        member_text(inputs, "guest_features"));
    if (json_object_get(inputs, "policy"))
        table_add_field(&table, "Policy", "%s", member_text(inputs, "policy"));
    table_add_field(&table, "Measurement", "%s%s%s", member_text(result, "measurement"),
                    json_object_get(result, "no_measurement") ? "none: " : "",
                    member_text(result, "no_measurement"));
    table_print(&table);
    print_remarks(result);
}

static void print_injected(json_t *result) {
    puts("The firmware has accepted the secrets.");
    print_outcome(result);
}

const Command launch_commands[] = {
    {"platform show", NULL, "Print this host's SEV certificates, for a tenant", OPTION_LIST(&host_option),
     command_platform, print_json},
    {"launch show", "GUEST",
     "Show a launch's inputs and its measurement\n"
     "The measurement is the processor's hash of the firmware, kernel and vCPUs that the guest started "
     "with.",
     OPTION_LIST(&launch_option, &host_option), command_show, print_launch},
    {"launch evidence", "GUEST",
     "Print signed evidence for an SNP passthrough guest\n"
     "Such a guest has no report of its own, so L1 vouches for it. The tenant checks this with 'verify "
     "--nonce'.",
     OPTION_LIST(&nonce_option, &launch_option, &host_option), command_evidence, print_json},
    {"launch inject", "GUEST", "Pass a tenant's secrets to a guest started paused",
     OPTION_LIST(&packet_option, &host_option), command_inject, print_injected},
    {"launch resume", "GUEST", "Resume a guest that was started paused",
     OPTION_LIST(&launch_option, &host_option), command_resume, print_outcome},
    {0},
};
