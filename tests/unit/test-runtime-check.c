/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The comparison of what a guest asked for with answers in the shape of QEMU 10.0's. */

#include "lib/domain/runtime-check.h"
#include "tests/unit/test-domain.h"

#define SECURITY(type, policy) "<launchSecurity type='" type "'><policy>" policy "</policy></launchSecurity>"
#define OWN_KEY(rest) "'own-key': {'enabled': true, " rest "}"
#define SNP_KEY(policy) OWN_KEY("'sev-type': 'sev-snp', 'snp-policy': " policy)
#define BLOCKS(page)                                                                            \
    "'blocks': '              Block Name    PSize              Offset               Used\\r\\n" \
    "                  pc.ram " page "  0x0000000000000000 0x0000000008000000\\r\\n"            \
    "                 pc.bios    4 KiB  0x0000000008000000 0x0000000000200000\\r\\n'"
#define MAPPED(small, huge)                                                            \
    ", 'statistics': [{'provider': 'kvm', 'stats': [{'name': 'pages_1g', 'value': 0}," \
    "{'name': 'pages_2m', 'value': " huge "}, {'name': 'pages_4k', 'value': " small "}]}]"
#define HUGE_PAGES(pages) "<memoryBacking><hugepages>" pages "</hugepages></memoryBacking>"

static const Choice own_snp = {MECHANISM_VIRTUALIZATION, VARIANT_SNP};
static const Choice own_es = {MECHANISM_VIRTUALIZATION, VARIANT_ES};
static const Choice shared_snp = {MECHANISM_PASSTHROUGH, VARIANT_SNP};

typedef struct Case {
    const char *extra;   /* elements of the domain */
    const char *answers; /* members of a JSON object, with single quotes for double ones */
    const char *row;     /* as "asked | reported | status", or NULL if there is to be none */
} Case;

static json_t *parse_answers(const char *members) {
    _cleanup_free_ char *text = text_format("{%s}", members);

    require(text);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *answers = json_loads(text, 0, NULL);
    require(answers);
    return answers;
}

/* Which of an example's answers a command asks for. */
static json_t *find_answer(json_t *answers, const char *command) {
    static const char *const words[][2] = {
        {"\"query-sev\"", "own-key"},      {"\"variant\"", "shared-key"}, {"\"info ramblock\"", "blocks"},
        {"\"query-stats\"", "statistics"}, {"\"asids\"", "nested-asids"}, {"\"info mtree -f\"", "map"},
    };
    _cleanup_json_ json_t *parsed = json_loads(command, 0, NULL);

    for (size_t i = 0; i < ELEMENTSOF(words); i++)
        if (strstr(command, words[i][0]))
            return json_object_get(answers, words[i][1]);

    _cleanup_free_ char *key =
        text_format("feature %s", member_text(json_object_get(parsed, "arguments"), "property"));
    return json_object_get(answers, key);
}

static int monitor(void *answers, const char *command, char **ret_reply) {
    _cleanup_json_ json_t *reply = json_pack("{s:O*}", "return", find_answer(answers, command));

    *ret_reply = json_dumps(reply, 0);
    return 0;
}

static void check(Choice choice, const RangeSet *ranges, bool rehearse, const char *name, Case example) {
    _cleanup_free_ char *xml = assemble((Pieces){.extra = example.extra}), *found = NULL;
    _cleanup_(domain_freep) Domain *domain = parse_plain(xml);
    _cleanup_json_ json_t *asked = effect_asked(domain, choice), *answers = parse_answers(example.answers);
    Target target = {.host.backend = backends[0], .rehearse = rehearse};
    Inquiry inquiry = {&target, monitor, answers, .asked = asked, .ranges = *ranges};
    json_t *item;
    size_t i;

    require(target_hypervisor(&target)->observe(&inquiry) == 0);

    _cleanup_json_ json_t *rows = inquiry.rows;
    json_array_foreach (rows, i, item) {
        const char *row_name, *wanted, *reported, *status;

        require(json_unpack(item, "{s:s, s:s, s:s, s:s!}", "name", &row_name, "asked", &wanted, "reported",
                            &reported, "status", &status) == 0);
        if (streq(row_name, name) && !found)
            found = text_format("%s | %s | %s", wanted, reported, status);
    }
    assert_string_equal(or_empty(found), or_empty(example.row));
}

#define CHECK_EACH(choice, name, cases)            \
    for (size_t i = 0; i < ELEMENTSOF(cases); i++) \
    check(choice, &(RangeSet){0}, false, name, (cases)[i])

static void test_a_key_of_its_own(_unused_ void **state) {
    static const Case mechanisms[] = {
        {NULL, SNP_KEY("196608"), "virtualization | virtualization | same"},
        {NULL, "'own-key': {'enabled': false, 'policy': 0}", "virtualization | none | differs"},
        {NULL, "", "virtualization | none | differs"},
    };
    static const Case variants[] = {
        {NULL, OWN_KEY("'sev-type': 'sev', 'policy': 15"), "sev-es | sev-es | same"},
        {NULL, OWN_KEY("'sev-type': 'sev', 'policy': 11"), "sev-es | sev | differs"},
        {NULL, SNP_KEY("196608"), "sev-es | sev-snp | differs"},
    };
    static const Case policies[] = {
        {SECURITY("sev-snp", "0x00030000"), SNP_KEY("196608"), "0x30000 | 0x30000 | same"},
        {SECURITY("sev-snp", "0x30000"), SNP_KEY("720896"), "0x30000 | 0xb0000 | differs"},
        {SECURITY("sev-snp", "0x30000"), "", "0x30000 | none | differs"},
        {"<qemu:commandline><qemu:arg value='sev-snp-guest,id=a,policy=0x30001'/></qemu:commandline>",
         SNP_KEY("196608"), "0x30001 | 0x30000 | differs"},
    };

    CHECK_EACH(own_snp, "mechanism", mechanisms);
    CHECK_EACH(own_es, "variant", variants);
    CHECK_EACH(own_snp, "policy", policies);
}

static void test_a_shared_key(_unused_ void **state) {
    static const Case mechanisms[] = {
        {NULL, "'shared-key': 'sev-snp'", "passthrough | passthrough | same"},
        {NULL, "", "passthrough | none | differs"},
    };
    static const Case variants[] = {
        {NULL, "'shared-key': 'sev-snp'", "sev-snp | sev-snp | same"},
        {NULL, "'shared-key': 'sev'", "sev-snp | sev | differs"},
    };

    CHECK_EACH(shared_snp, "mechanism", mechanisms);
    CHECK_EACH(shared_snp, "variant", variants);
    check(shared_snp, &(RangeSet){0}, false, "policy", (Case){NULL, "'shared-key': 'sev-snp'", NULL});
}

#define RAM(first, last, rest) "  0000000" first "-0000000" last " (prio 0, ram): pc.ram" rest "\\r\\n"
#define MAP(lines)                                                                              \
    "'map': 'FlatView #0\\r\\n AS \\'I/O\\', root: io\\r\\n Root memory region: io\\r\\n\\r\\n" \
    "FlatView #1\\r\\n AS \\'memory\\', root: system\\r\\n Root memory region: system\\r\\n"    \
    "  00000000fec00000-00000000fec00fff (prio 0, i/o): kvm-ioapic\\r\\n" lines                 \
    "\\r\\nFlatView #2\\r\\n AS \\'KVM-SMRAM\\', root: mem-container-smram\\r\\n" RAM(          \
        "300000000", "3001fffff", " KVM") "'"

/* Of 128 MiB of RAM. */
static void test_addresses(_unused_ void **state) {
    static const RangeSet one = {.items = {{4096, 1024}}, .count = 1},
                          several = {.items = {{4096, 32}, {4128, 32}, {8192, 128}}, .count = 3};
    static const Case of_one[] = {
        {NULL, MAP(RAM("100000000", "107ffffff", " KVM")),
         "128 MiB at 0x100000000 | 128 MiB at 0x100000000 | same"},
        {NULL, MAP(RAM("140000000", "147ffffff", " KVM")),
         "128 MiB at 0x100000000 | 128 MiB at 0x140000000 | differs"},
        {NULL, MAP(RAM("100000000", "107ffffff", "")), "128 MiB at 0x100000000 | none | differs"},
        {NULL, "", "128 MiB at 0x100000000 |  | unknown"},
    };

    for (size_t i = 0; i < ELEMENTSOF(of_one); i++)
        check(shared_snp, &one, false, "addresses", of_one[i]);
    check(
        shared_snp, &several, false, "addresses",
        (Case){
            NULL,
            MAP(RAM("100000000", "103ffffff", " KVM")
                    RAM("200000000", "203ffffff", " @0000000004000000 KVM")),
            "64 MiB at 0x100000000, 64 MiB at 0x200000000 | 64 MiB at 0x100000000, 64 MiB at 0x200000000 | same"});
    check(shared_snp, &one, true, "addresses", (Case){NULL, "", "128 MiB at 0x100000000 | none | rehearsed"});
    check(own_snp, &one, false, "addresses", (Case){NULL, "", NULL});
}

static void test_page_size(_unused_ void **state) {
    static const Case cases[] = {
        {NULL, BLOCKS("   4 KiB"), "any | 4 KiB | same"},
        {NULL, BLOCKS("   4 KiB") MAPPED("8192", "48"),
         "any | 4 KiB; KVM maps 75% of 128 MiB in huge pages | same"},
        {HUGE_PAGES(""), BLOCKS("   2 MiB"), "huge | 2 MiB | same"},
        {HUGE_PAGES(""), BLOCKS("   4 KiB"), "huge | 4 KiB | differs"},
        {HUGE_PAGES(""), "", "huge |  | unknown"},
        {HUGE_PAGES("<page size='1' unit='G'/>"), BLOCKS("   1 GiB"), "1 GiB | 1 GiB | same"},
        {HUGE_PAGES("<page size='1' unit='G'/>"), BLOCKS("   2 MiB"), "1 GiB | 2 MiB | differs"},
        {HUGE_PAGES("<page size='2048'/>"), BLOCKS("   2 MiB") MAPPED("512", "31"),
         "2 MiB | 2 MiB; KVM maps 96% of 64 MiB in huge pages | same"},
        {HUGE_PAGES(""), BLOCKS("   2 MiB") MAPPED("15872", "1"),
         "huge | 2 MiB; KVM maps 3% of 64 MiB in huge pages | differs"},
        /* A guest that has hardly begun. */
        {HUGE_PAGES(""), BLOCKS("   2 MiB") MAPPED("256", "0"),
         "huge | 2 MiB; KVM maps 0% of 1 MiB in huge pages | same"},
    };

    CHECK_EACH(own_snp, "page-size", cases);
}

#define FEATURES \
    "<cpu><feature name='a'/><feature name='b' policy='disable'/><feature name='c' policy='optional'/></cpu>"

static void test_cpu_features(_unused_ void **state) {
    static const Case cases[] = {
        {"<cpu><model>EPYC</model></cpu>", "", NULL},
        {FEATURES, "'feature a': true, 'feature b': false, 'feature c': false", "+a -b | +a -b | same"},
        {FEATURES, "'feature a': false, 'feature b': false", "+a -b | -a -b | differs"},
        {FEATURES, "'feature a': true, 'feature b': true", "+a -b | +a +b | differs"},
        {FEATURES, "'feature b': false", "+a -b | ?a -b | unknown"},
        {FEATURES, "'feature b': true", "+a -b | ?a +b | differs"},
        /* What QEMU has never heard of, it does not give. */
        {FEATURES, "'feature a': true", "+a -b | +a ?b | same"},
    };

    CHECK_EACH(own_snp, "cpu-features", cases);
}

#define L1 \
    "<qemu:commandline><qemu:arg value='sev-nested,id=nsev-l1,asids=8,passthrough=on'/></qemu:commandline>"

static void test_an_l1s_quota(_unused_ void **state) {
    static const Case cases[] = {
        {L1, "'nested-asids': 8", "8 | 8 | same"},
        {L1, "'nested-asids': 7", "8 | 7 | differs"},
        {L1, "", "8 | none | differs"},
        {NULL, "", NULL},
    };

    CHECK_EACH(own_snp, "nested-asids", cases);
}

static void test_a_rehearsal_excuses_only_encryption(_unused_ void **state) {
    const RangeSet none = {0};

    check(own_snp, &none, true, "mechanism", (Case){NULL, "", "virtualization | none | rehearsed"});
    check(own_snp, &none, true, "variant", (Case){NULL, "", "sev-snp | none | rehearsed"});
    check(own_snp, &none, true, "page-size",
          (Case){HUGE_PAGES(""), BLOCKS("   4 KiB"), "huge | 4 KiB | differs"});
}

static void test_strange_answers_show_nothing_to_be_in_effect(_unused_ void **state) {
    static const char answers[] =
        "'own-key': 'yes', 'blocks': 'pc.ram 2 ', 'statistics': [1, {'stats': [2]}]";

    check(own_snp, &(RangeSet){0}, false, "variant", (Case){NULL, answers, "sev-snp | none | differs"});
    check(own_snp, &(RangeSet){0}, false, "page-size", (Case){HUGE_PAGES(""), answers, "huge |  | unknown"});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_key_of_its_own),
        cmocka_unit_test(test_a_shared_key),
        cmocka_unit_test(test_addresses),
        cmocka_unit_test(test_page_size),
        cmocka_unit_test(test_cpu_features),
        cmocka_unit_test(test_an_l1s_quota),
        cmocka_unit_test(test_a_rehearsal_excuses_only_encryption),
        cmocka_unit_test(test_strange_answers_show_nothing_to_be_in_effect),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
