/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/observe.h"

#include "lib/domain/qemu-arguments.h"
#include "lib/domain/runtime-check.h"
#include "lib/sev/guest-policy.h"

#define BOOT_CPU "/machine/unattached/device[0]"
#define FEATURE_PREFIX "feature "
#define HUGE_PAGE_MIN_KIB 2048
/* Before a guest has touched this much, the sizes of its pages say little. */
#define MAPPED_ENOUGH_KIB (32 * UINT64_C(1024))

/* Readers for what QEMU's monitor returns. Each gives zeros for an answer that is missing or strange. */

Variant qemu_read_sev_info(json_t *answer, uint64_t *ret_policy) {
    bool snp = member_is(answer, "sev-type", "sev-snp");
    json_t *policy = json_object_get(answer, snp ? "snp-policy" : "policy");
    bool enabled = member_is_true(answer, "enabled") && json_is_integer(policy);

    *ret_policy = enabled ? (uint64_t)json_integer_value(policy) : 0;
    return enabled ? sev_policy_variant(snp, *ret_policy) : VARIANT_NONE;
}

static bool line_has(const char *line, const char *words) {
    return memmem(line, strcspn(line, "\n"), words, strlen(words)) != NULL;
}

/* Of "info mtree -f": where the guest's RAM lies, as far as KVM has slots for it. */
/* "  0000000100000000-0000000107ffffff (prio 0, ram): pc.ram KVM" */
static RangeSet qemu_reported_ranges(const char *answer) {
    const char *view = strstr(answer, "AS \"memory\"");
    RangeSet ranges = {0};

    for (const char *line = view; line && !startswith(line, "FlatView"); line = text_next_line(line)) {
        char *end;
        uint64_t first = strtoull(line, &end, 16), last = *end == '-' ? strtoull(end + 1, NULL, 16) : 0;

        if (last > first && ranges.count < RANGES_MAX && line_has(line, "ram): pc.ram") &&
            line_has(line, " KVM"))
            ranges.items[ranges.count++] = (Range){first / MIB, DIV_ROUND_UP(last - first, MIB)};
    }
    return ranges;
}

/* Of "info ramblock": the largest page that backs any of the guest's memory. */
/* "   pc.ram    2 MiB  0x0000000000000000 ..." */
static uint64_t qemu_reported_page_kib(const char *answer) {
    static const char prefixes[] = "KMG";
    uint64_t largest = 0;

    for (const char *line = answer; line; line = text_next_line(line)) {
        const char *name = line + strspn(line, " ");
        char *unit;
        uint64_t size = strtoull(name + strcspn(name, " \n"), &unit, 10);
        const char *prefix = unit[0] == ' ' && unit[1] ? strchr(prefixes, unit[1]) : NULL;

        if (prefix && startswith(unit + 2, "iB"))
            largest = MAX_OF(largest, size << 10 * (prefix - prefixes));
    }
    return largest;
}

/* Of query-stats for the VM: how many pages of one size KVM's nested page tables map now. */
static uint64_t qemu_reported_pages(json_t *answer, const char *statistic) {
    uint64_t count = 0;

    FOREACH_ELEMENT (provider, answer)
        count += member_number(member_find(provider, "stats", "name", statistic), "value");
    return count;
}

static const char *text_of(json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static bool asks_for_ranges(json_t *asked) {
    return member_is(asked, "mechanism", mechanism_names[MECHANISM_PASSTHROUGH]) &&
           member_is(asked, "variant", variant_names[VARIANT_SNP]);
}

json_t *qom_get(const char *path, const char *property) {
    return json_pack("{s:s, s:{s:s, s:s}}", "execute", "qom-get", "arguments", "path", path, "property",
                     property);
}

static json_t *human(const char *line) {
    return json_pack("{s:s, s:{s:s}}", "execute", "human-monitor-command", "arguments", "command-line", line);
}

/* libvirt's own virDomainGetLaunchSecurityInfo() fails for SNP guests. */
json_t *qemu_protection_question(bool shares_key) {
    return shares_key ? qom_get("/machine/confidential-guest-support", "variant")
                      : json_pack("{s:s}", "execute", "query-sev");
}

static json_t *list_questions(json_t *asked) {
    bool shares_key = member_is(asked, "mechanism", mechanism_names[MECHANISM_PASSTHROUGH]);
    const char *name;
    json_t *wanted;

    /* clang-format off */
    json_t *questions = json_pack("{s:o, s:o, s:{s:s, s:{s:s}}, s:o*, s:o*}",
        shares_key ? "shared-key" : "own-key", qemu_protection_question(shares_key),
        "blocks", human("info ramblock"),
        "statistics", "execute", "query-stats", "arguments", "target", "vm",
        "nested-asids", text_of(asked, "nested_asids") ? qom_get("/objects/" QEMU_L1_OBJECT_ID, "asids") : NULL,
        "map", asks_for_ranges(asked) ? human("info mtree -f") : NULL);
    /* clang-format on */

    json_object_foreach (json_object_get(asked, "features"), name, wanted) {
        _cleanup_free_ char *key = text_format(FEATURE_PREFIX "%s", name);

        json_build_member(&questions, key, qom_get(BOOT_CPU, name));
    }
    return questions;
}

typedef struct Comparison {
    json_t *asked;
    json_t *answers;
    bool rehearse;
    json_t *rows; /* NULL once memory has run out */
    bool failed;
} Comparison;

static void add_row(Comparison *c, const char *name, const char *asked, const char *reported,
                    EffectStatus status) {
    json_build_item(&c->rows, effect_row(name, asked, reported, status));
}

/* For what a rehearsal leaves out. `reported` is NULL if QEMU did not say. */
static void add_encryption_row(Comparison *c, const char *name, const char *asked, const char *reported) {
    if (c->rehearse)
        add_row(c, name, asked, "none", EFFECT_REHEARSED);
    else if (!reported)
        add_row(c, name, asked, "", EFFECT_UNKNOWN);
    else
        add_row(c, name, asked, reported, streq_ptr(asked, reported) ? EFFECT_SAME : EFFECT_DIFFERS);
}

/* A QEMU that refuses the question has no such protection. */
static void compare_encryption(Comparison *c) {
    uint64_t policy;
    Variant own = qemu_read_sev_info(json_object_get(c->answers, "own-key"), &policy);
    const char *shared = text_of(c->answers, "shared-key");
    Mechanism mechanism = shared                ? MECHANISM_PASSTHROUGH
                          : own != VARIANT_NONE ? MECHANISM_VIRTUALIZATION
                                                : MECHANISM_NONE;

    add_encryption_row(c, "mechanism", text_of(c->asked, "mechanism"), mechanism_names[mechanism]);
    add_encryption_row(c, "variant", text_of(c->asked, "variant"), shared ? shared : variant_names[own]);
    if (text_of(c->asked, "policy"))
        add_encryption_row(c, "policy", text_of(c->asked, "policy"),
                           own != VARIANT_NONE ? short_text("0x%" PRIx64, policy).text : "none");
}

/* QEMU does not start unless KVM has set that many aside. */
static void compare_quota(Comparison *c) {
    json_t *answer = json_object_get(c->answers, "nested-asids");
    ShortText reported = short_text("%" JSON_INTEGER_FORMAT, json_integer_value(answer));

    add_encryption_row(c, "nested-asids", text_of(c->asked, "nested_asids"),
                       json_is_integer(answer) ? reported.text : "none");
}

/* The first `size_mib` of sorted ranges, with neighbours joined. */
static char *format_ranges(const RangeSet *ranges, uint64_t size_mib) {
    _cleanup_(string_list_done) StringList parts = {0};

    for (size_t i = 0; i < ranges->count && size_mib > 0;) {
        Range run = ranges->items[i++];

        while (i < ranges->count && ranges->items[i].base_mib == range_end(run))
            run.size_mib += ranges->items[i++].size_mib;
        run.size_mib = MIN_OF(run.size_mib, size_mib);
        size_mib -= run.size_mib;
        string_list_addf(&parts, "%" PRIu64 " MiB at 0x%" PRIx64, run.size_mib, run.base_mib * MIB);
    }
    return parts.failed ? NULL : parts.count > 0 ? string_list_join(&parts, ", ") : strdup("none");
}

static void compare_ranges(Comparison *c, const RangeSet *given) {
    const char *map = text_of(c->answers, "map");
    RangeSet mapped = qemu_reported_ranges(map ? map : "");
    _cleanup_free_ char *asked = format_ranges(given, member_number(c->asked, "memory_mib")),
                        *reported = format_ranges(&mapped, UINT64_MAX);

    c->failed |= !reported;
    add_encryption_row(c, "addresses", asked, map ? reported : NULL);
}

/* KVM may map small pages whatever backs them, as it does for an SNP guest's private memory. */
static void compare_pages(Comparison *c) {
    json_t *wish = json_object_get(c->asked, "page_kib");
    uint64_t wanted = (uint64_t)json_integer_value(wish);
    uint64_t backing = qemu_reported_page_kib(text_of(c->answers, "blocks"));
    json_t *statistics = json_object_get(c->answers, "statistics");
    uint64_t huge_kib = (qemu_reported_pages(statistics, "pages_2m") << 11) +
                        (qemu_reported_pages(statistics, "pages_1g") << 20);
    uint64_t total = huge_kib + qemu_reported_pages(statistics, "pages_4k") * 4;
    ShortText reported = backing > 0 ? format_kib(backing) : (ShortText){0};

    if (backing > 0 && total > 0)
        TEXT_APPEND(reported.text, "; KVM maps %" PRIu64 "%% of %.20s in huge pages", huge_kib * 100 / total,
                    format_kib(total).text);

    bool differs = wish && ((wanted > 0 ? backing != wanted : backing < HUGE_PAGE_MIN_KIB) ||
                            (total >= MAPPED_ENOUGH_KIB && huge_kib < total / 10));
    add_row(c, "page-size",
            !wish        ? "any"
            : wanted > 0 ? format_kib(wanted).text
                         : "huge",
            reported.text,
            backing == 0 ? EFFECT_UNKNOWN
            : differs    ? EFFECT_DIFFERS
                         : EFFECT_SAME);
}

static void compare_features(Comparison *c) {
    _cleanup_(string_list_done) StringList asked = {0}, reported = {0};
    EffectStatus status = EFFECT_SAME;
    const char *name;
    json_t *wanted;

    json_object_foreach (json_object_get(c->asked, "features"), name, wanted) {
        _cleanup_free_ char *key = text_format(FEATURE_PREFIX "%s", name);
        json_t *got = key ? json_object_get(c->answers, key) : NULL;

        c->failed |= !key;
        string_list_addf(&asked, "%c%s", json_is_true(wanted) ? '+' : '-', name);
        string_list_addf(&reported, "%c%s",
                         !json_is_boolean(got) ? '?'
                         : json_is_true(got)   ? '+'
                                               : '-',
                         name);
        if (json_is_boolean(got) && !json_equal(got, wanted))
            status = EFFECT_DIFFERS;
        else if (!json_is_boolean(got) && json_is_true(wanted) && status == EFFECT_SAME)
            status = EFFECT_UNKNOWN;
    }

    _cleanup_free_ char *left = string_list_join(&asked, " "), *right = string_list_join(&reported, " ");
    c->failed |= asked.failed || reported.failed;
    if (asked.count > 0)
        add_row(c, "cpu-features", left, right, status);
}

int qemu_ask(Inquiry *inquiry, json_t *command, char **ret_reply, json_t **ret) {
    _cleanup_free_ char *text = json_dumps(command, JSON_COMPACT);

    int r = text ? inquiry->monitor(inquiry->guest, text, ret_reply) : -ENOMEM;
    _cleanup_json_ json_t *message = r == 0 ? json_loads(*ret_reply, 0, NULL) : NULL;
    *ret = json_incref(json_object_get(message, "return"));
    return r;
}

int qemu_observe(Inquiry *inquiry) {
    _cleanup_json_ json_t *questions = list_questions(inquiry->asked), *answers = json_object();
    json_t *asked = inquiry->asked, *question, *answer;
    const char *name;

    json_object_foreach (questions, name, question) {
        _cleanup_free_ char *reply = NULL;

        int r = qemu_ask(inquiry, question, &reply, &answer);
        if (r != 0)
            return r;
        if (answer)
            json_build_member(&answers, name, answer);
    }

    Comparison c = {asked, answers, !target_encrypts(inquiry->target), json_array(), !questions || !answers};
    compare_encryption(&c);
    if (asks_for_ranges(asked))
        compare_ranges(&c, &inquiry->ranges);
    if (text_of(asked, "nested_asids"))
        compare_quota(&c);
    compare_pages(&c);
    compare_features(&c);
    inquiry->rows = c.rows;
    return c.failed || !c.rows ? -ENOMEM : 0;
}
