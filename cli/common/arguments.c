/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/arguments.h"

#include <getopt.h>
#include <inttypes.h>

#include "lib/base/text.h"

static const struct {
    const char *name;
    const char *value;
    const char *help;
} options[_OPTION_MAX] = {
    [REQUEST_TENANT] = {"tenant", "NAME", "Whose guest it is (default: default)"},
    [REQUEST_L1] = {"l1", "TRUST", "untrusted (default) or trusted"},
    [REQUEST_MECHANISM] = {"mechanism", "WHICH", "auto (default), virtualization or passthrough"},
    [REQUEST_VARIANT] = {"variant", "WHICH", "auto (default: the strongest), sev, sev-es or sev-snp"},
    [REQUEST_MIN_VARIANT] = {"min-variant", "WHICH", "sev (default), sev-es or sev-snp"},
    [REQUEST_ATTESTATION] = {"attestation", "KIND", "none (default), software or hardware"},
    [REQUEST_INTROSPECTION] = {"introspection", "yes|no",
                               "Whether L1 must be able to read the guest (default: no)"},
    [OPTION_HOST_FACTS] = {"host-facts", "FILE", "Work alone, for an empty host with these facts"},
    [OPTION_POLICY] = {"policy", "FILE", "With --host-facts: this policy instead of the system's"},
    [OPTION_SETTINGS] = {"settings", "FILE", "These settings instead of the system's"},
    [OPTION_REHEARSE] = {"rehearse", NULL, "With --host-facts: leave encryption out, as a sandbox does"},
    [OPTION_SYSROOT] = {"sysroot", "DIR",
                        "Read a host's files from DIR, and ask neither the CPU nor libvirt"},
    [OPTION_CPUID] = {"cpuid", "EAX,EBX,ECX,EDX", "Take these, in hexadecimal, for CPUID leaf 0x8000001F"},
    [OPTION_DOMCAPS] = {"domcaps", "FILE",
                        "Take this 'virsh domcapabilities' output, and do not ask libvirt"},
    [OPTION_LIBVIRT_VERSION] = {"libvirt-version", "X.Y.Z", "Take this for libvirt's version"},
    [OPTION_FORCE] = {"force", NULL, "Cut the guest's power if it is running"},
    [OPTION_TIMEOUT] = {"timeout", "SECONDS", "How long to wait for the key service in all (default: 30)"},
    [OPTION_NO_WAIT] = {"no-wait", NULL, "Print the job's number at once, and let it go on"},
    [OPTION_LIFETIME] = {"lifetime", "SECONDS", "How long the reservation lasts (default: 300)"},
    [OPTION_REASON] = {"reason", "TEXT", "Why; it is told to whoever is refused"},
    [OPTION_SINCE] = {"since", "NUMBER", "Only the events after this one"},
    [OPTION_FOLLOW] = {"follow", NULL, "Go on as events come; with --json, one object a line"},
    [OPTION_ALL] = {"all", NULL, "Every domain that is not nsev's already"},
    [OPTION_DRY_RUN] = {"dry-run", NULL, "Say what would change, and change nothing"},
    [OPTION_CHANGE_FIRMWARE] = {"change-firmware", NULL,
                                "Give a domain OVMF if it needs it; its disk must then boot under UEFI"},
    [OPTION_FIRMWARE] = {"firmware", "FILE", "The firmware image, in place of the domain's"},
    [OPTION_KERNEL] = {"kernel", "FILE",
                       "The kernel, in place of the domain's; with no domain, it turns kernel hashes on"},
    [OPTION_INITRD] = {"initrd", "FILE", "The initrd, likewise"},
    [OPTION_APPEND] = {"append", "TEXT", "The kernel's command line, likewise"},
    [OPTION_VCPUS] = {"vcpus", "NUMBER", "How many vCPUs, likewise (default: 1)"},
    [OPTION_VCPU_TYPE] = {"vcpu-type", "MODEL",
                          "A QEMU model such as EPYC-Milan, or FAMILY,MODEL,STEPPING, likewise"},
    [OPTION_GUEST_FEATURES] = {"guest-features", "HEX",
                               "The VMSA's SEV_FEATURES (default: 0x1 for SNP, 0x0 for ES)"},
    [OPTION_KVM_INIT] = {"kvm-init", "FORM", "init2 (default for SNP) or legacy (default for ES)"},
    [OPTION_VMSA_POOL] =
        {"vmsa-pool", "NUMBER",
         "For an SEV-ES L1: the VMSAs that L0 adds for passthrough (default: the domain's, or 0)"},
    [OPTION_DOMAIN] = {"domain", "FILE", "Expect the measurement and policy of this domain XML"},
    [OPTION_MEASUREMENT] = {"measurement", "HEX", "Expect this launch digest"},
    [OPTION_RECORD] = {"record", "FILE", "The host's 'launch show --json', to name an input that differs"},
    [OPTION_LAUNCH] = {"launch", "NUMBER", "Which of the guest's launches is meant (default: the latest)"},
    [OPTION_ALLOW_DEBUG] = {"allow-debug", NULL, "Accept a guest that the host may debug, and so read"},
    [OPTION_REPORT_DATA] = {"report-data", "HEX",
                            "Expect this report data, such as a nonce, padded with zeros"},
    [OPTION_NONCE] = {"nonce", "HEX",
                      "The tenant's 16 to 64 random bytes, for a passthrough guest's evidence"},
    [OPTION_L1_MEASUREMENT] = {"l1-measurement", "HEX", "With --nonce: expect this launch digest of L1"},
    [OPTION_HOST_DATA] = {"host-data", "HEX", "Expect this host data, padded with zeros"},
    [OPTION_MIN_TCB] =
        {"min-tcb", "LEVELS",
         "The oldest firmware to accept in place of nsev's minimums, as in milan:snp=27,ucode=222"},
    [OPTION_MITIGATIONS] = {"mitigations", "MASK",
                            "Expect these bits in both mitigation vectors, as in milan:0x2"},
    [OPTION_PLATFORM_INFO] = {"platform-info", "LIST",
                              "Expect these features on or off, as in alias-check,no-smt"},
    [OPTION_SIGNER] = {"signer", "KEY", "vcek or vlek (default: either, or the domain's)"},
    [OPTION_ID_KEY] = {"id-key", "HEX", "Expect an ID block signed by the key with this digest"},
    [OPTION_AUTHOR_KEY] = {"author-key", "HEX", "Expect its key to be signed by the key with this digest"},
    [OPTION_FAMILY_ID] = {"family-id", "HEX", "With one of those: expect this family id, padded with zeros"},
    [OPTION_IMAGE_ID] = {"image-id", "HEX", "The image id, likewise"},
    [OPTION_MIN_GUEST_SVN] = {"min-guest-svn", "NUMBER",
                              "The lowest security version of the guest, likewise"},
    [OPTION_VMPL] = {"vmpl", "NUMBER", "Expect this privilege level (default: 0)"},
    [OPTION_SKIP] =
        {"skip", "CHECKS",
         "measurement, kernel, report-data, revocation, min-tcb, vmpl, l1-measurement or guest (to waive)"},
    [OPTION_CERT] = {"cert", "FILE",
                     "The chip's certificate: a VCEK, VLEK or certificate table, or a signed CEK"},
    [OPTION_CHAIN] = {"chain", "FILE", "AMD's intermediate and root certificates; may be repeated"},
    [OPTION_ROOT] = {"root", "FILE", "Trust this root in place of AMD's"},
    [OPTION_CRL] = {"crl", "FILE", "The root's revocation list"},
    [OPTION_AT] = {"at", "UNIXTIME", "Judge the certificates at this time, not now"},
    [OPTION_PRODUCT] = {"product", "NAMES", "milan, genoa or turin (the only ones to accept)"},
    [OPTION_OFFLINE] = {"offline", NULL, "Fetch nothing; use only the given files and the cache"},
    [OPTION_KDS] = {"kds", "URL", "Fetch from this key service, not the one in the settings"},
    [OPTION_PLATFORM] = {"platform", "FILE", "The host's 'platform show --json'"},
    [OPTION_KEYS] = {"keys", "FILE", "The session's keys, which must stay on this machine"},
    [OPTION_SECRET] = {"secret", "NAME=FILE", "A secret, named luks or by a GUID; may be repeated"},
    [OPTION_OUTPUT] = {"output", "FILE", "Where to write the result"},
    [OPTION_PAUSED] = {"paused", NULL, "Launch the guest, but let it run only at 'launch resume'"},
    [OPTION_PACKET] = {"packet", "FILE", "What the tenant's 'session seal' wrote"},
    [OPTION_INTERVAL] = {"interval", "SECONDS", "How long to count for each figure (default: 1)"},
    [OPTION_ONCE] = {"once", NULL, "Print one interval and end, as is done anyway off a terminal"},
    [OPTION_READY] = {"ready", "COMMAND", "A shell command that succeeds once $NSEV_GUEST has booted"},
    [OPTION_WORKLOAD] = {"workload", "COMMAND",
                         "A shell command that makes $NSEV_GUEST do the work, and ends with it"},
    [OPTION_RUNS] = {"runs", "NUMBER", "How often each domain runs (default and least: 3)"},
    [OPTION_IDLE] = {"idle", "SECONDS", "How long each rests before the workload (default: 10)"},
    [OPTION_CHART] = {"chart", "FILE", "Write an SVG chart here too"},
    [OPTION_AGAINST_RUNNING] = {"against-running", NULL,
                                "Ask nsevd which of its running guests this policy would refuse"},
    [OPTION_HOST] = {"host", "[USER@]HOST", "Reach the nsevd of another host through SSH; :PORT may follow"},
    [OPTION_JSON] = {"json", NULL, "Print the result, or the error, as JSON"},
    [OPTION_HELP] = {"help", NULL, "Show this help"},
    [OPTION_VERSION] = {"version", NULL, "Show the version"},
};

#define HELP_JUDGED_SETTINGS "With --host-facts: these settings instead of the system's"
#define HELP_TENANT_VARIANT "sev, sev-es or sev-snp (in place of the domain's)"
#define HELP_EXPECTED_LAUNCH "Expect the host's record to be of this launch"

/* Where an option means more, or something else. A first word stands for each command that begins with it. */
static const struct {
    const char *command;
    Option option;
    const char *help;
} particular_help[] = {
    {"plan", OPTION_SETTINGS, HELP_JUDGED_SETTINGS},
    {"render", OPTION_SETTINGS, HELP_JUDGED_SETTINGS},
    {"stop", OPTION_TIMEOUT, "How long to wait for the guest to shut down (default: 60)"},
    {"disown", OPTION_ALL, "Every domain that is nsev's"},
    {"drain", OPTION_TIMEOUT, "How long to wait for the guests to shut down (default: 300)"},
    {"export", OPTION_OUTPUT, "Replace this file in one step, and print nothing"},
    {"probe", OPTION_HOST_FACTS, "Describe the host that has these facts, and probe nothing"},
    {"doctor", OPTION_POLICY, "This policy instead of the system's"},
    {"compare", OPTION_TIMEOUT, "How long --ready and --workload may each take (default: 3600)"},
    {"selftest", OPTION_TIMEOUT, "How long each guest may take to boot (default: 300)"},
    {"selftest", OPTION_KERNEL, "The kernel to boot (default: the one that this host runs)"},
    {"selftest", OPTION_OUTPUT, "Where to write the report (default: nsev-selftest.json)"},
    {"support-bundle", OPTION_OUTPUT, "Where to write the bundle (default: nsev-support.json)"},
    {"measure", (Option)REQUEST_VARIANT, HELP_TENANT_VARIANT},
    {"verify", (Option)REQUEST_VARIANT, HELP_TENANT_VARIANT},
    {"verify", OPTION_LAUNCH, HELP_EXPECTED_LAUNCH},
    {"session", (Option)REQUEST_VARIANT, "sev or sev-es (in place of the domain's)"},
    {"session", OPTION_LAUNCH, HELP_EXPECTED_LAUNCH},
    {"session", OPTION_SKIP, "measurement or kernel (to waive)"},
    {"session create", OPTION_OUTPUT, "Where to write the domain's XML with the session, for the host"},
    {"session seal", OPTION_OUTPUT, "Where to write the packet, for the host's 'launch inject'"},
};

/* Above every character, so that getopt's own answers stay apart. */
#define OPTION_CODE_BASE 256

static int refuse_option(const char *written, Error *error) {
    const char *names[_OPTION_MAX + 1] = {0};
    _cleanup_free_ char *name = strdup(written + strspn(written, "-"));

    if (!name)
        return -ENOMEM;
    for (Option option = 0; option < _OPTION_MAX; option++)
        names[option] = options[option].name;
    *strchrnul(name, '=') = '\0';

    WordHint hint = word_hint(names, name);
    return refuse(error, REFUSAL_INVALID, "unknown option \"%.80s\"; %s", written,
                  startswith(hint.text, "did") ? hint.text : "see 'nsevctl --help'");
}

static int add_option(Arguments *arguments, Option option, const char *value, Error *error) {
    if (arguments->n_given == GIVEN_OPTIONS_MAX)
        return refuse(error, REFUSAL_INVALID, "more than %d options; give fewer", GIVEN_OPTIONS_MAX);
    arguments->given[arguments->n_given++] = (GivenOption){option, value};
    arguments->options[option] = value;
    return 0;
}

int arguments_parse(int argc, char *argv[], Arguments *ret, Error *error) {
    struct option known[_OPTION_MAX + 1] = {0};
    int result = 0;

    for (Option option = 0; option < _OPTION_MAX; option++)
        known[option] =
            (struct option){options[option].name, options[option].value ? required_argument : no_argument,
                            NULL, OPTION_CODE_BASE + (int)option};

    *ret = (Arguments){0};
    for (int code; (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;)
        if (code == 'h')
            ret->options[OPTION_HELP] = "";
        else if (code == ':')
            keep_first(&result, refuse(error, REFUSAL_INVALID, "%s needs a value", argv[optind - 1]));
        else if (code < OPTION_CODE_BASE && optopt > 0 && optopt < OPTION_CODE_BASE)
            keep_first(&result, refuse(error, REFUSAL_INVALID, "unknown option \"-%c\"; see 'nsevctl --help'",
                                       optopt));
        else if (code < OPTION_CODE_BASE)
            keep_first(&result, refuse_option(argv[optind - 1], error));
        else
            keep_first(&result,
                       add_option(ret, (Option)(code - OPTION_CODE_BASE), optarg ? optarg : "", error));

    ret->operands = argv + optind;
    ret->n_operands = (size_t)(argc - optind);
    return result;
}

int arguments_check(const Arguments *arguments, const char *command, OptionSet allowed, Error *error) {
    int result = 0;

    for (Option option = 0; option < _OPTION_MAX; option++)
        if (arguments->options[option] && !(allowed & OPTION_BIT(option)))
            result = refuse(error, REFUSAL_INVALID, "'%s' takes no --%s; see 'nsevctl %s --help'", command,
                            options[option].name, command);
    return result;
}

int arguments_refuse_repeats(const Arguments *arguments, OptionSet repeatable, Error *error) {
    for (const GivenOption *given = arguments->given; given < arguments->given + arguments->n_given; given++)
        if (!(repeatable & OPTION_BIT(given->option)) &&
            !streq(given->value, arguments->options[given->option]))
            return refuse(error, REFUSAL_INVALID,
                          "--%s is given twice, and only one could count; leave one out",
                          options[given->option].name);
    return 0;
}

int arguments_get_list(const Arguments *arguments, Option option, StringList *ret) {
    for (const GivenOption *given = arguments->given; given < arguments->given + arguments->n_given;
         given++) {
        if (given->option != option)
            continue;

        _cleanup_free_ char *copy = strdup(given->value);
        if (!copy)
            return -ENOMEM;
        for (char *rest = copy, *word; (word = strsep(&rest, ","));)
            string_list_add(ret, text_trim(word));
    }
    return ret->failed ? -ENOMEM : 0;
}

Option arguments_first_of(const Arguments *arguments, OptionSet set) {
    Option option = 0;

    while (option < _OPTION_MAX && !(arguments->options[option] && (set & OPTION_BIT(option))))
        option++;
    return option;
}

int arguments_get_number(const Arguments *arguments, Option option, uint64_t max, uint64_t *value,
                         Error *error) {
    const char *text = arguments->options[option];

    if (text && (!text_to_uint64(text, 10, value) || *value > max))
        return refuse(error, REFUSAL_INVALID, "--%s takes a whole number up to %" PRIu64 ", not \"%.40s\"",
                      options[option].name, max, text);
    return 0;
}

int arguments_get_range(const Arguments *arguments, Option option, uint64_t min, uint64_t max,
                        uint64_t *value, Error *error) {
    int r = arguments_get_number(arguments, option, max, value, error);

    if (r == 0 && *value < min)
        return refuse(error, REFUSAL_INVALID, "--%s takes at least %" PRIu64, options[option].name, min);
    return r;
}

RequestOptions arguments_request(const Arguments *arguments) {
    RequestOptions request;

    memcpy(request.values, arguments->options, sizeof(request.values));
    return request;
}

const char *option_name(Option option) {
    return options[option].name;
}

static const char *option_help(const char *command, Option option) {
    for (size_t i = 0; i < ELEMENTSOF(particular_help); i++) {
        const char *rest = startswith(command, particular_help[i].command);

        if (particular_help[i].option == option && rest && (!*rest || *rest == ' '))
            return particular_help[i].help;
    }
    return options[option].help;
}

void options_print_help(const char *command, OptionSet shown) {
    for (Option option = 0; option < _OPTION_MAX; option++)
        if (shown & OPTION_BIT(option))
            printf("  --%s %-*s %s\n", options[option].name, (int)(22 - strlen(options[option].name)),
                   options[option].value ? options[option].value : "", option_help(command, option));
}
