/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The hook decides whose guest it is without libxml2, and must agree with the reader that has it. */

#include "lib/domain/metadata.h"
#include "libvirt-hooks/classify.h"
#include "tests/unit/testing.h"

static void add_random_element(Dice *dice, StringList *parts, int depth) {
    static const char *const names[] = {"guest", "a:guest", "ab:guest", "metadata", "a:other"};
    static const char *const attributes[] = {
        "",
        "",
        " xmlns='urn:nsev:guest:1'",
        " xmlns=\"\"",
        " xmlns:a=\"urn:nsev:guest:2\"",
        " xmlns:a='urn:nsevx:1'",
        " note='a>b' xmlns:ab = 'URN:NSEV:guest:1'",
        " xmlns:unused='urn:nsev:guest:1'",
        " note=\" xmlns:a='urn:nsev:guest:1' /\"",
    };
    static const char *const noise[] = {
        "",
        "urn:nsev:guest:1",
        "<!-- <guest xmlns='urn:nsev:guest:1'/> -->",
        "<![CDATA[</metadata><guest xmlns='urn:nsev:guest:1'>]]>",
        "<?note <guest xmlns='urn:nsev:guest:1'/> ?>",
    };
    const char *name = depth == 0 ? "metadata" : names[roll(dice, ELEMENTSOF(names))];
    /* libvirt writes no default namespace on its own elements. */
    const char *attribute = attributes[depth == 0 ? 4 + roll(dice, 5) : roll(dice, ELEMENTSOF(attributes))];
    uint64_t children = depth < 3 ? roll(dice, 3) : 0;

    string_list_addf(parts, "<%s%s%s>", name, attribute, children == 0 ? "/" : "");
    if (children == 0)
        return;
    for (; children > 0; children--) {
        string_list_add(parts, noise[roll(dice, ELEMENTSOF(noise))]);
        add_random_element(dice, parts, depth + 1);
    }
    string_list_addf(parts, "</%s>", name);
}

static void test_the_hook_agrees_with_libxml2(_unused_ void **state) {
    size_t managed = 0, rounds = 5000;
    Dice dice = {{7}};

    for (size_t round = 0; round < rounds; round++) {
        _cleanup_(string_list_done) StringList parts = {0};
        _cleanup_(error_done) Error error = {0};
        xmlDoc *doc;

        string_list_add(&parts, "<domain xmlns:a='urn:a' xmlns:ab='urn:ab'><title>urn:nsev:guest:1</title>");
        add_random_element(&dice, &parts, 0);
        string_list_add(&parts, "<devices><guest xmlns='urn:nsev:guest:1'/></devices></domain>");

        _cleanup_free_ char *xml = string_list_join(&parts, "");
        require(xml && xml_parse("test", xml, &doc, &error) == 0);

        bool expected = metadata_is_managed(xmlDocGetRootElement(doc));
        xmlFreeDoc(doc);
        if (classify_domain(xml).managed != expected)
            fail_msg("the hook is wrong about %s", xml);
        managed += expected;
    }
    assert_in_range(managed, rounds / 10, rounds * 9 / 10);
}

static void test_uuid_and_encryption(_unused_ void **state) {
    DomainClass class = classify_domain(
        "<domain><uuid>C7A5FDBD-edaf-9455-926a-d65c16db1809</uuid><metadata><x xmlns='urn:x'>"
        "<uuid>00000000-0000-0000-0000-000000000000</uuid><launchSecurity type='sev'/></x></metadata></domain>");

    assert_string_equal(class.uuid.text, "c7a5fdbd-edaf-9455-926a-d65c16db1809");
    assert_false(class.encrypted);
    assert_true(
        classify_domain("<domain><launchSecurity type='sev-snp'></launchSecurity></domain>").encrypted);
    assert_false(classify_domain("<domain><launchSecurity type='s390-pv'/></domain>").encrypted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_hook_agrees_with_libxml2),
        cmocka_unit_test(test_uuid_and_encryption),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
