/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The tenant's side of attestation under SEV and SEV-ES. */

#include <sys/resource.h>
#include <sys/stat.h>

#include "cli/common/command.h"
#include "cli/tenant/certificates.h"
#include "cli/tenant/checks.h"
#include "cli/tenant/expectation.h"
#include "lib/attest/secret.h"
#include "lib/base/input.h"

static OPTION(platform_option, "platform", "FILE", "The host's certificates, from its 'platform show'");
static OPTION(new_keys_option, "keys", "FILE",
              "Where to write the session's secret keys; keep them on this machine");
static OPTION(xml_option, "output", "FILE",
              "Where to write the domain's XML with the session added, for the host");
static OPTION(variant_option, "variant", "WHICH",
              "Generation of SEV to use instead of the domain's: sev or sev-es");
static OPTION(attestation_option, "attestation", "KIND",
              "Attestation to use instead of the domain's: none, software or hardware");

static OPTION(keys_option, "keys", "FILE", "The session's secret keys, from 'session create'");
static OPTION(skip_option, "skip", "CHECKS",
              "Required checks to skip, separated by commas: measurement or kernel", .repeatable = true);
static OPTION_GROUP(verify_options, NULL, &keys_option, &skip_option, &settings_option, &expectation_options);

static OPTION(secret_option, "secret", "NAME=FILE",
              "Secret to encrypt; NAME is luks or a GUID; may be repeated", .repeatable = true);
static OPTION(packet_option, "output", "FILE",
              "Where to write the packet of encrypted secrets, for the host's 'launch inject'");

/* A core dump would put the keys on disk. */
static int forbid_core_dumps(Error *error) {
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0
               ? fault(error, -errno, "cannot turn core dumps off")
               : 0;
}

static int write_output(const char *path, const char *text, Error *error) {
    FILE *file = fopen(path, "we");

    if (!file)
        return refuse(error, REFUSAL_INVALID, "cannot write %s: %s", path, strerror(errno));

    bool written = fprintf(file, "%s\n", text) >= 0;
    return fclose(file) == 0 && written ? 0 : fault(error, -errno, "cannot write %s", path);
}

static int check_platform(const char *path, Platform *platform, Checks *checks, Product *ret_product,
                          Error *error) {
    _cleanup_(kds_done) Kds kds = {0};

    int r = platform_add_file(platform, path, error);
    keep_first(&r, platform_from_options(platform, error));
    keep_first(&r, kds_from_options(&kds, error));
    if (r == 0)
        r = platform_complete(platform, &kds, error);
    if (r == 0)
        r = platform_check(platform, checks, ret_product, error);
    kds_add_warnings(&kds, &checks->warnings);
    return r != 0 ? r : checks_verdict(checks, NO_REASONS);
}

static json_t *platform_details(Product product) {
    return json_pack("{s:s, s:b}", "product", product_names[product], "amd_root", product != PRODUCT_UNKNOWN);
}

static int command_platform_verify(char **operands, json_t **ret, Error *error) {
    _cleanup_checks_ Checks checks = {0};
    Product product = PRODUCT_UNKNOWN;
    Platform platform = {0};

    int r = check_platform(operands[0], &platform, &checks, &product, error);
    return checks_to_result(&checks, r, platform_details(product), ret, error);
}

static int create_session(Domain *domain, const SevCertificate *pdh, uint32_t policy, Error *error) {
    const char *keys_path = new_keys_option.value;
    _cleanup_session_keys_ SessionKeys keys = {0};
    _cleanup_free_ char *xml = NULL;
    Session session;

    int r = forbid_core_dumps(error);
    if (r == 0)
        r = session_create(pdh, policy, &keys, &session, error);
    if (r == 0)
        r = session_domain_format(domain, &session, &xml);
    if (r == 0)
        r = session_keys_save(keys_path, &keys, error);
    if (r == 0 && (r = write_output(xml_option.value, text_trim(xml), error)) != 0)
        session_keys_wipe(keys_path, NULL, error);
    return r;
}

static int command_session_create(char **operands, json_t **ret, Error *error) {
    const char *source = input_name(operands[0]);
    RequestOptions options = {
        {[REQUEST_VARIANT] = variant_option.value, [REQUEST_ATTESTATION] = attestation_option.value}};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_checks_ Checks checks = {0};
    _cleanup_free_ char *xml = NULL;
    Product product = PRODUCT_UNKNOWN;
    LaunchSecurity security = {0};
    Platform platform = {0};

    int r = options_require(OPTION_LIST(&platform_option, &new_keys_option, &xml_option), error);
    if (r == 0)
        r = input_read(operands[0], &xml, error);
    if (r == 0)
        r = domain_parse_request(source, xml, &options, &domain, error);
    if (r == 0)
        r = session_domain_prepare(source, domain, &security, error);
    if (r == 0)
        r = check_platform(platform_option.value, &platform, &checks, &product, error);
    if (r == 0)
        r = create_session(domain, &platform.certificates[SEV_PDH], (uint32_t)security.policy, error);

    json_t *details = platform_details(product);
    if (r == 0 &&
        json_object_update_new(details, json_pack("{s:s, s:o}", "variant", variant_names[security.variant],
                                                  "policy", json_hex(security.policy))) < 0)
        r = -ENOMEM;
    return checks_to_result(&checks, r, details, ret, error);
}

/* A launch whose measurement has been read, and the keys to check it with. */
typedef struct KeyedLaunch {
    LaunchMeasurement measurement;
    Expectation expectation;
    SessionKeys keys;
    Checks checks;
} KeyedLaunch;

static void keyed_launch_done(KeyedLaunch *launch) {
    expectation_done(&launch->expectation);
    session_keys_done(&launch->keys);
    checks_done(&launch->checks);
}

static int check_launch(const char *path, KeyedLaunch *launch, Error *error) {
    Option *const *const inputs[_REQUIRED_MAX] = {[REQUIRED_MEASUREMENT] =
                                                      OPTION_LIST(&description_options, &measurement_option)};
    _cleanup_(json_file_done) JsonFile file = {0};

    int r = checks_read_skip(&skip_option, REQUIRED_OF_LAUNCH, inputs, &launch->checks, error);
    keep_first(&r, options_refuse_repeats(OPTION_LIST(&verify_options, &packet_option), error));
    if (r == 0 && settings_option.value && !domain_option.value)
        r = refuse(error, REFUSAL_INVALID,
                   "--settings is used only to find a domain's firmware; add --domain, or leave it out");
    if (r == 0)
        r = document_read(&file, path, error);
    if (r == 0)
        r = launch_measurement_read(&file, &launch->measurement);
    if (r == 0)
        r = expectation_read_record(&launch->expectation, &file);
    if (r == 0)
        r = expectation_from_options(sev_policy_variant(false, launch->measurement.policy),
                                     &launch->expectation, error);
    if (r == 0)
        r = forbid_core_dumps(error);
    if (r == 0)
        r = session_keys_load(keys_option.value, &launch->keys, error);
    if (r == 0)
        r = launch_measurement_check(&launch->measurement, &launch->keys, &launch->expectation,
                                     &launch->checks, error);
    return r != 0 ? r : checks_verdict(&launch->checks, NO_REASONS);
}

static json_t *launch_details(const KeyedLaunch *launch, int r) {
    const LaunchMeasurement *measurement = &launch->measurement;
    const Digest *digest = &launch->expectation.digest;

    if (r != 0)
        return NULL;
    return json_pack(
        "{s:s, s:o, s:s*}", "variant", variant_names[sev_policy_variant(false, measurement->policy)],
        "firmware",
        json_sprintf("%u.%u.%u", measurement->api_major, measurement->api_minor, measurement->build),
        "digest", digest->size > 0 ? hex_format(digest->bytes, digest->size).text : NULL);
}

static int command_session_verify(char **operands, json_t **ret, Error *error) {
    _cleanup_(keyed_launch_done) KeyedLaunch launch = {0};

    int r = options_require(OPTION_LIST(&keys_option), error);
    if (r == 0)
        r = check_launch(operands[0], &launch, error);
    return checks_to_result(&launch.checks, r, launch_details(&launch, r), ret, error);
}

static int add_secret(const char *value, SecretTable *table, Checks *checks, Error *error) {
    const char *equals = strchrnul(value, '=');
    _cleanup_free_ char *name = strndup(value, (size_t)(equals - value));
    Guid guid;

    if (!name)
        return -ENOMEM;
    /* The message leaves the value out, in case it is the secret itself. */
    if (!*equals || !secret_name_parse(name, &guid))
        return refuse(error, REFUSAL_INVALID, "--secret takes luks=FILE or GUID=FILE");

    int r = secret_table_add_file(table, &guid, equals + 1, error);
    if (r == 0 && table->bytes[table->length - 1] == '\n')
        checks_warn(checks, "the secret \"%s\" ends in a line break, which is part of it", name);
    return r;
}

/* QEMU would write past the area, over whatever follows it. */
static int check_room(const Expectation *expectation, size_t size, Error *error) {
    uint32_t room = expectation->image.table.secret.size;

    if (!expectation_plan(expectation) || size <= room)
        return 0;
    return refuse(error, REFUSAL_UNFIT, "the secrets take %zu bytes, and %s has room for %u; %s", size,
                  expectation->plan.firmware, room,
                  room == 0 ? "use OVMF's AmdSev build" : "inject a key, and encrypt the rest with it");
}

static int write_packet(const char *path, const KeyedLaunch *launch, const SecretPacket *packet,
                        Error *error) {
    _cleanup_free_ char *measurement = launch_measurement_format(&launch->measurement),
                        *header = base64_format(packet->header, sizeof(packet->header)),
                        *payload = base64_format(packet->payload, packet->size);
    json_int_t number = (json_int_t)launch->expectation.record.launch;
    _cleanup_json_ json_t *document = json_pack("{s:i, s:o*, s:s, s:s, s:s}", "format", 1, "launch",
                                                number > 0 ? json_integer(number) : NULL, "measurement",
                                                measurement, "header", header, "payload", payload);
    _cleanup_free_ char *text = document ? json_dumps(document, JSON_INDENT(2)) : NULL;

    return text ? write_output(path, text, error) : -ENOMEM;
}

static int seal(KeyedLaunch *launch, Error *error) {
    _cleanup_(secret_table_done) SecretTable table = {0};
    uint8_t iv[AES_IV_SIZE];
    SecretPacket packet;

    int r = random_bytes(iv, sizeof(iv), error);
    for (size_t i = 0; r == 0 && i < secret_option.values.count; i++)
        r = add_secret(secret_option.values.items[i], &table, &launch->checks, error);
    if (r == 0)
        r = secret_packet_seal(&table, &launch->keys, &launch->measurement, iv, &packet, error);
    if (r == 0)
        r = check_room(&launch->expectation, packet.size, error);
    return r != 0 ? r : write_packet(packet_option.value, launch, &packet, error);
}

/* A matching measurement proves that the file holds this session's keys, so it is safe to wipe. */
static int wipe_used_keys(const char *path, KeyedLaunch *launch, Error *error) {
    bool proved = !(launch->checks.skipped & REQUIRED_BIT(REQUIRED_MEASUREMENT));
    struct stat status;

    if (streq(path, "-") || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        checks_warn(&launch->checks, "the keys came from a pipe, so wipe them wherever they are kept");
    else if (!proved && !session_keys_are_ours(&launch->keys))
        checks_warn(&launch->checks, "nothing shows that %s holds this session's keys, so wipe them yourself",
                    path);
    else
        return session_keys_wipe(path, &launch->keys, error);
    return 0;
}

static int command_session_seal(char **operands, json_t **ret, Error *error) {
    _cleanup_(keyed_launch_done) KeyedLaunch launch = {0};

    int r = options_require(OPTION_LIST(&keys_option, &secret_option, &packet_option), error);
    if (r == 0)
        r = check_launch(operands[0], &launch, error);
    if (r == 0)
        r = seal(&launch, error);
    if (r == 0)
        r = wipe_used_keys(keys_option.value, &launch, error);
    return checks_to_result(&launch.checks, r, launch_details(&launch, r), ret, error);
}

static int command_session_wipe(char **operands, json_t **ret, Error *error) {
    int r = session_keys_wipe(operands[0], NULL, error);

    return r == 0 && !(*ret = json_pack("{s:b}", "wiped", true)) ? -ENOMEM : r;
}

static void print_checks_and(json_t *result, const char *if_valid) {
    print_checks(result);
    if (member_is_true(result, "valid"))
        printf("\n%s%s%s\n", style(stdout, STYLE_GOOD), if_valid, style(stdout, STYLE_PLAIN));
}

static void print_platform(json_t *result) {
    print_checks_and(result, member_is_true(result, "amd_root")
                                 ? "The platform's chain is valid."
                                 : "The platform's chain is valid under a root that is not AMD's.");
}

static void print_created(json_t *result) {
    print_checks_and(result,
                     "The session is ready. Keep the keys, and have the host start the new XML paused.");
}

static void print_launch(json_t *result, const char *of_keys) {
    const char *verdict = member_count(result, "skipped") > 0 ? "passed the checks that were not skipped"
                                                              : "is the expected one";

    print_checks_and(result, short_text("The launch %s. %s", verdict, of_keys).text);
}

static void print_verified(json_t *result) {
    print_launch(result, "The keys remain for 'session seal' or 'session wipe'.");
}

static void print_sealed(json_t *result) {
    print_launch(result, "Only this launch can decrypt the secrets.");
}

static void print_wiped(_unused_ json_t *result) {
    puts("The keys are wiped.");
}

const Command session_commands[] = {
    {"platform verify", "FILE",
     "Check an SEV or SEV-ES host's certificates\nFILE is the output of the host's 'platform show'.",
     OPTION_LIST(&settings_option, &certificate_options), command_platform_verify, print_platform},
    {"session create", "FILE",
     "Add a launch session to an SEV or SEV-ES domain\n"
     "This checks the host's certificates, and makes keys that only you and its processor know. FILE is "
     "the domain's XML.",
     OPTION_LIST(&platform_option, &new_keys_option, &xml_option, &variant_option, &attestation_option,
                 &settings_option, &certificate_options),
     command_session_create, print_created},
    {"session verify", "FILE",
     "Check the measurement of a launch with a session\n"
     "FILE is the output of the host's 'launch show --json'.",
     OPTION_LIST(&verify_options), command_session_verify, print_verified},
    {"session seal", "FILE",
     "Check a launch, and encrypt secrets for it\n"
     "FILE is the output of the host's 'launch show --json'. The keys are wiped afterwards.",
     OPTION_LIST(&verify_options, &secret_option, &packet_option), command_session_seal, print_sealed},
    {"session wipe", "FILE", "Overwrite and remove a session's keys", NULL, command_session_wipe,
     print_wiped},
    {0},
};
