/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The tenant's side of SEV and SEV-ES. None of these commands talks to nsevd. */

#include <sys/resource.h>
#include <sys/stat.h>

#include "cli/common/output.h"
#include "cli/tenant/launch-options.h"
#include "lib/attest/document.h"
#include "lib/attest/platform.h"
#include "lib/attest/secret.h"
#include "lib/attest/session-domain.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

static int require_options(const Arguments *arguments, OptionSet needed, Error *error) {
    int r = 0;

    for (Option option = 0; option < _OPTION_MAX; option++)
        if ((needed & OPTION_BIT(option)) && !arguments->options[option])
            r = refuse(error, REFUSAL_INVALID, "--%s is missing; add it", option_name(option));
    return r;
}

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

static int failed_checks(const Checks *checks) {
    _cleanup_(error_done) Error told_later = {0};

    return checks_verdict(checks, &told_later);
}

static int check_platform(const Arguments *arguments, const char *path, Platform *platform, Checks *checks,
                          Product *ret_product, Error *error) {
    _cleanup_(kds_done) Kds kds = {0};

    int r = platform_add_file(platform, path, error);
    for (const GivenOption *given = arguments->given; given < arguments->given + arguments->n_given; given++)
        if (given->option == OPTION_CERT || given->option == OPTION_CHAIN)
            keep_first(&r, platform_add_file(platform, given->value, error));
    if (arguments->options[OPTION_ROOT])
        keep_first(&r, platform_add_root(platform, arguments->options[OPTION_ROOT], error));
    keep_first(&r, kds_from_arguments(arguments, &kds, error));
    if (r == 0)
        r = platform_complete(platform, &kds, error);
    if (r == 0)
        r = platform_check(platform, checks, ret_product, error);
    kds_add_warnings(&kds, &checks->warnings);
    return r != 0 ? r : failed_checks(checks);
}

static json_t *platform_details(Product product) {
    return json_pack("{s:s, s:b}", "product", product_names[product], "amd_root", product != PRODUCT_UNKNOWN);
}

static int command_platform_verify(const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_checks_ Checks checks = {0};
    Product product = PRODUCT_UNKNOWN;
    Platform platform = {0};

    int r = check_platform(arguments, arguments->operands[0], &platform, &checks, &product, error);
    return conclude(&checks, r, platform_details(product), ret, error);
}

static int create_session(const Arguments *arguments, Domain *domain, const SevCertificate *pdh,
                          uint32_t policy, Error *error) {
    const char *keys_path = arguments->options[OPTION_KEYS];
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
    if (r != 0)
        return r;

    r = write_output(arguments->options[OPTION_OUTPUT], text_trim(xml), error);
    if (r != 0)
        session_keys_wipe(keys_path, NULL, error);
    return r;
}

#define OPTIONS_CREATE (OPTION_BIT(OPTION_PLATFORM) | OPTION_BIT(OPTION_KEYS) | OPTION_BIT(OPTION_OUTPUT))

static int command_session_create(const Arguments *arguments, json_t **ret, Error *error) {
    const char *source = input_name(arguments->operands[0]);
    RequestOptions options = arguments_request(arguments);
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_checks_ Checks checks = {0};
    _cleanup_free_ char *xml = NULL;
    Product product = PRODUCT_UNKNOWN;
    LaunchSecurity security = {0};
    Platform platform = {0};

    int r = require_options(arguments, OPTIONS_CREATE, error);
    if (r == 0)
        r = input_read(arguments->operands[0], &xml, error);
    if (r == 0)
        r = domain_parse_request(source, xml, &options, &domain, error);
    if (r == 0)
        r = session_domain_prepare(source, domain, &security, error);
    if (r == 0)
        r = check_platform(arguments, arguments->options[OPTION_PLATFORM], &platform, &checks, &product,
                           error);
    if (r == 0)
        r = create_session(arguments, domain, &platform.certificates[SEV_PDH], (uint32_t)security.policy,
                           error);

    json_t *details = platform_details(product);
    if (r == 0 && json_object_update_new(
                      details, json_pack("{s:s, s:o}", "variant", variant_names[security.variant], "policy",
                                         json_sprintf("0x%x", (unsigned)security.policy))) < 0)
        r = -ENOMEM;
    return conclude(&checks, r, details, ret, error);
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

static int check_launch(const Arguments *arguments, KeyedLaunch *launch, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};

    int r = checks_from_arguments(arguments, REQUIRED_OF_LAUNCH, &launch->checks, error);
    if (r == 0 && arguments->options[OPTION_SETTINGS] && !arguments->options[OPTION_DOMAIN])
        r = refuse(error, REFUSAL_INVALID,
                   "--settings only finds a domain's firmware; add --domain, or leave it out");
    if (r == 0)
        r = document_read(&file, arguments->operands[0], error);
    if (r != 0)
        return r;
    r = launch_measurement_read(&file, &launch->measurement);
    if (r == 0)
        r = expectation_read_record(&launch->expectation, &file);
    if (r == 0)
        r = expect_from_arguments(arguments, sev_policy_variant(false, launch->measurement.policy),
                                  &launch->expectation, error);
    if (r == 0)
        r = forbid_core_dumps(error);
    if (r == 0)
        r = session_keys_load(arguments->options[OPTION_KEYS], &launch->keys, error);
    if (r == 0)
        r = launch_measurement_check(&launch->measurement, &launch->keys, &launch->expectation,
                                     &launch->checks, error);
    return r != 0 ? r : failed_checks(&launch->checks);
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

static int command_session_verify(const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_(keyed_launch_done) KeyedLaunch launch = {0};

    int r = require_options(arguments, OPTION_BIT(OPTION_KEYS), error);
    if (r == 0)
        r = check_launch(arguments, &launch, error);
    return conclude(&launch.checks, r, launch_details(&launch, r), ret, error);
}

static int add_secret(const char *value, SecretTable *table, Checks *checks, Error *error) {
    const char *equals = strchrnul(value, '=');
    _cleanup_free_ char *name = strndup(value, (size_t)(equals - value));
    Guid guid;

    if (!name)
        return -ENOMEM;
    /* The value is not quoted, in case it is the secret itself. */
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

static int seal(const Arguments *arguments, KeyedLaunch *launch, Error *error) {
    _cleanup_(secret_table_done) SecretTable table = {0};
    uint8_t iv[AES_IV_SIZE];
    SecretPacket packet;

    int r = random_bytes(iv, sizeof(iv), error);
    for (const GivenOption *given = arguments->given; r == 0 && given < arguments->given + arguments->n_given;
         given++)
        if (given->option == OPTION_SECRET)
            r = add_secret(given->value, &table, &launch->checks, error);
    if (r == 0)
        r = secret_packet_seal(&table, &launch->keys, &launch->measurement, iv, &packet, error);
    if (r == 0)
        r = check_room(&launch->expectation, packet.size, error);
    return r != 0 ? r : write_packet(arguments->options[OPTION_OUTPUT], launch, &packet, error);
}

/* A measurement that matched has proved the keys, whoever made them. */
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

#define OPTIONS_SEAL (OPTION_BIT(OPTION_KEYS) | OPTION_BIT(OPTION_SECRET) | OPTION_BIT(OPTION_OUTPUT))

static int command_session_seal(const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_(keyed_launch_done) KeyedLaunch launch = {0};

    int r = require_options(arguments, OPTIONS_SEAL, error);
    if (r == 0)
        r = check_launch(arguments, &launch, error);
    if (r == 0)
        r = seal(arguments, &launch, error);
    if (r == 0)
        r = wipe_used_keys(arguments->options[OPTION_KEYS], &launch, error);
    return conclude(&launch.checks, r, launch_details(&launch, r), ret, error);
}

static int command_session_wipe(const Arguments *arguments, json_t **ret, Error *error) {
    int r = session_keys_wipe(arguments->operands[0], NULL, error);

    if (r != 0)
        return r;
    *ret = json_pack("{s:b}", "wiped", true);
    return *ret ? 0 : -ENOMEM;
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
                     "The session is made. Keep the keys, and have the host start the new XML paused.");
}

static void print_launch(json_t *result, const char *of_keys) {
    char text[160];

    snprintf(text, sizeof(text), "The launch %s. %s",
             json_array_size(json_object_get(result, "skipped")) > 0
                 ? "passed the checks that were not waived"
                 : "is the expected one",
             of_keys);
    print_checks_and(result, text);
}

static void print_verified(json_t *result) {
    print_launch(result, "The keys remain for 'session seal' or 'session wipe'.");
}

static void print_sealed(json_t *result) {
    print_launch(result, "The secrets are sealed for it alone.");
}

static void print_wiped(_unused_ json_t *result) {
    puts("The keys are wiped.");
}

const Command session_commands[] = {
    {"platform verify", "FILE", "Check an SEV or SEV-ES host's certificates",
     OPTIONS_CERTIFICATES | OPTION_BIT(OPTION_SETTINGS), command_platform_verify, print_platform},
    {"session create", "FILE",
     "Check a host's certificates, and give a domain a launch session with new keys",
     OPTIONS_CERTIFICATES | OPTIONS_CREATE | OPTION_BIT(OPTION_SETTINGS) | OPTION_BIT(REQUEST_VARIANT) |
         OPTION_BIT(REQUEST_ATTESTATION),
     command_session_create, print_created},
    {"session verify", "FILE", "Check the measurement of a launch that has a session",
     OPTIONS_EXPECTATION | OPTION_BIT(OPTION_KEYS), command_session_verify, print_verified},
    {"session seal", "FILE", "Check a launch, encrypt secrets for it, and wipe the keys",
     OPTIONS_EXPECTATION | OPTIONS_SEAL, command_session_seal, print_sealed},
    {"session wipe", "FILE", "Overwrite and remove a session's keys", 0, command_session_wipe, print_wiped},
    {0},
};
