/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/rules.h"

#include <unicase.h>
#include <unictype.h>

#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/base/pattern.h"
#include "lib/domain/tenant-name.h"

#define QUOTA_MAX (UINT64_C(1) << 40)

const char *const quota_names[] = {"guests", "asids", "memory_mib", "storage_mib", NULL};

const char default_policy_text[] =
    "{\"format\": 1, \"rules\": [{\"name\": \"default\", \"mechanisms\": [\"passthrough\", \"virtualization\"]}]}";

static const char *const passthrough_tenants_words[] = {"one", "many", NULL};
static const char *const unmanaged_words[] = {"count", "refuse", NULL};

void policy_done(Policy *policy) {
    for (size_t i = 0; i < policy->n_rules; i++)
        free(policy->rules[i].folded_pattern);
    free(policy->rules);
    free(policy->defaults);
    string_list_done(&policy->warnings);
    *policy = (Policy){0};
}

#define ZERO_WIDTH_NON_JOINER 0x200c
#define ZERO_WIDTH_JOINER 0x200d
#define OR_ESCAPE ", or put a backslash before a character that is part of the name"

/* Syntax from elsewhere that a shell pattern would take for plain text. */
static const char *foreign_syntax(const char *pattern, const char *start, const char *end) {
    const char *brace = *start == '{' ? strchr(start, '}') : NULL;

    if (strchr(",;|", *start) || (brace && memmem(start, (size_t)(brace - start), "..", 2)))
        return "is one pattern, not a list; give each name its own entry" OR_ESCAPE;
    if (start == pattern && *start == '!')
        return "cannot negate; list the exceptions in an earlier entry" OR_ESCAPE;
    if ((start == pattern && *start == '^') || (*start == '[' && streq(end, "+")))
        return "is a shell pattern, not a regular expression; use *, ? and [...]" OR_ESCAPE;
    if (*start == '\\' && uc_is_alnum((uint8_t)start[1]) && (uint8_t)start[1] < 0x80)
        return "has a backslash before a letter or digit, where it does nothing; remove it, or double it";
    if (startswith(start, "[:") && end - start > 4 && end[-2] == ':')
        return "has a class outside brackets; write it like [[:digit:]]";
    return NULL;
}

static const char *find_mistake(const char *pattern) {
    const char *mistake = NULL;

    for (const char *start = pattern, *end = start; *start && !mistake; start = end)
        if (!(mistake = pattern_skip_element(&end)))
            mistake = foreign_syntax(pattern, start, end);
    return mistake;
}

/* Persian and Indic words and emoji are spelled with joiners and variation selectors, so those may stay. */
static uint32_t find_invisible(const char *pattern) {
    for (uint32_t before = 0, c; (c = utf8_take(&pattern)); before = c)
        if (c != ' ' && before != '\\' &&
            (uc_is_property_white_space(c) || uc_is_property_default_ignorable_code_point(c)) &&
            !(before >= 0x80 &&
              (c == ZERO_WIDTH_NON_JOINER || c == ZERO_WIDTH_JOINER || uc_is_property_variation_selector(c))))
            return c;
    return 0;
}

/* Brackets match one character, but a letter such as the German sharp s folds to two. */
static uint32_t find_unfoldable(const char *pattern) {
    for (const char *at = pattern, *end = at; *at && !pattern_skip_element(&end); at = end)
        for (bool bracket = *at == '['; bracket && at < end;) {
            uint32_t c = utf8_take(&at), folded[16];
            size_t length = ELEMENTSOF(folded);

            if (u32_casefold(&c, 1, NULL, UNINORM_NFC, folded, &length) && length > 1)
                return c;
        }
    return 0;
}

static void check_pattern(JsonFile *file, json_t *match, const char *key, const char *pattern,
                          const char *mistake) {
    uint32_t invisible = find_invisible(pattern);

    if (mistake)
        json_file_complain(file, match, key, "the pattern \"%s\" %s", pattern, mistake);
    if (invisible)
        json_file_complain(file, match, key,
                           "the pattern \"%s\" holds U+%04X, which is invisible or looks like a space; "
                           "retype it" OR_ESCAPE,
                           pattern, invisible);
}

/*
 * A mistyped pattern matches nothing, and its guests then fall through to a later rule, which may be weaker.
 * These report a pattern in `match` that cannot mean what its author wrote.
 */
static void check_tenant_pattern(JsonFile *file, json_t *match, const char *pattern, const char *folded) {
    uint32_t unfoldable = find_unfoldable(pattern);

    check_pattern(file, match, "tenant", pattern, find_mistake(folded));
    if (unfoldable)
        json_file_complain(file, match, "tenant",
                           "the pattern \"%s\" has U+%04X in brackets, but without regard to case that is "
                           "several characters; take it out of the brackets",
                           pattern, unfoldable);
}

static void check_name_pattern(JsonFile *file, json_t *match, const char *pattern) {
    const char *mistake = find_mistake(pattern);

    for (const char *at = pattern; *at && !mistake; pattern_skip_element(&at))
        if (*at == '/')
            mistake = "has a '/', which libvirt allows in no domain's name; remove it";
    check_pattern(file, match, "name", pattern, mistake);
}

static void read_mechanisms(JsonFile *file, json_t *object, Rule *rule) {
    json_t *list = json_file_get_array(file, object, "mechanisms", JSON_STRING);

    if (!list) {
        rule->mechanisms[rule->n_mechanisms++] = MECHANISM_PASSTHROUGH;
        rule->mechanisms[rule->n_mechanisms++] = MECHANISM_VIRTUALIZATION;
    }
    FOREACH_ELEMENT (item, list) {
        Mechanism mechanism =
            (Mechanism)(json_file_item_word(file, item, "mechanisms", mechanism_names + 1) + 1);

        if (mechanism == MECHANISM_NONE)
            continue;
        if (mechanism == rule->mechanisms[0] || mechanism == rule->mechanisms[1])
            json_file_complain(file, item, NULL, "\"%s\" is listed twice; remove one",
                               mechanism_names[mechanism]);
        else
            rule->mechanisms[rule->n_mechanisms++] = mechanism;
    }
}

/* Folded names have no capitals, so the class of those has to stand for the small letters. */
static char *fold_pattern(const char *pattern) {
    char *folded = tenant_fold(pattern);

    for (char *at = folded; at && (at = strstr(at, "[:upper:]"));)
        at = mempcpy(at, "[:lower:]", strlen("[:lower:]"));
    return folded;
}

static int read_rule(JsonFile *file, json_t *object, size_t number, Rule *rule) {
    static const char *const keys[] = {"name",        "match",           "mechanisms", "min_variant",
                                       "allow_debug", "allow_vmsa_pool", "quota",      NULL};
    json_t *match = json_file_get_object(file, object, "match"),
           *quota = json_file_get_object(file, object, "quota");

    *rule = (Rule){.tenant_pattern = "*"};
    snprintf(rule->name, sizeof(rule->name), "rule %zu", number);

    json_file_check_keys(file, object, keys);
    json_file_get_text(file, object, "name", rule->name, sizeof(rule->name));
    json_file_check_keys(file, match, WORDS("tenant"));
    json_file_get_text(file, match, "tenant", rule->tenant_pattern, sizeof(rule->tenant_pattern));
    if (!(rule->folded_pattern = fold_pattern(rule->tenant_pattern)))
        return -ENOMEM;
    check_tenant_pattern(file, match, rule->tenant_pattern, rule->folded_pattern);
    read_mechanisms(file, object, rule);
    rule->min_variant = (Variant)(json_file_get_word(file, object, "min_variant", variant_names + 1, 0) + 1);
    json_file_get_bool(file, object, "allow_debug", &rule->allow_debug);
    json_file_get_bool(file, object, "allow_vmsa_pool", &rule->allow_vmsa_pool);

    json_file_check_keys(file, quota, quota_names);
    for (Quota q = 0; q < _QUOTA_MAX; q++) {
        rule->quota[q] = QUOTA_UNLIMITED;
        json_file_get_number(file, quota, quota_names[q], 0, QUOTA_MAX, &rule->quota[q]);
    }
    return 0;
}

/* Whether the pattern `earlier` surely matches every tenant that `later` could. */
static bool pattern_shadows(const char *earlier, const char *later) {
    if (streq(earlier, later))
        return true;
    /* A star is the only wildcard that may stand for another pattern's wildcards. */
    if (strpbrk(later, "[\\") && !streq(earlier, "*"))
        return false;
    if (strpbrk(earlier, "?[\\") && strpbrk(later, "*?"))
        return false;
    return pattern_matches(earlier, later);
}

static void check_against_earlier(JsonFile *file, json_t *object, Policy *policy, const Rule *rule) {
    bool shadowed = false;

    for (const Rule *earlier = policy->rules; earlier < rule; earlier++) {
        if (streq(earlier->name, rule->name))
            json_file_complain(file, object, "name", "two rules are named \"%s\"; rename one", rule->name);
        if (!shadowed && (shadowed = pattern_shadows(earlier->folded_pattern, rule->folded_pattern)))
            string_list_say(&policy->warnings,
                            "rule \"%s\" never applies, as \"%s\" matches its tenants first; move it up",
                            rule->name, earlier->name);
    }
}

static void read_default(JsonFile *file, json_t *object, DefaultRequest *ret) {
    json_t *match = json_file_get_object(file, object, "match"),
           *request = json_file_get_object(file, object, "request");

    *ret = (DefaultRequest){.name_pattern = "*", .request = default_request};
    json_file_check_keys(file, object, WORDS("match", "request"));
    json_file_require(file, object, "request");
    json_file_check_keys(file, match, WORDS("name"));
    json_file_get_text(file, match, "name", ret->name_pattern, sizeof(ret->name_pattern));
    check_name_pattern(file, match, ret->name_pattern);

    json_file_check_keys(file, request, request_field_names);
    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++) {
        const char *value = json_file_get_string(file, request, request_field_names[field]);
        _cleanup_(error_done) Error error = {0};

        ret->given[field] = value != NULL;
        if (value && request_set(&ret->request, field, value, "request", &error) != 0)
            json_file_complain(file, request, request_field_names[field], "%s",
                               error.reasons.count > 0 ? error.reasons.items[0] : "out of memory");
    }
}

static int read_defaults(JsonFile *file, Policy *policy) {
    json_t *defaults = json_file_get_array(file, file->root, "defaults", JSON_OBJECT);

    if (json_array_size(defaults) > DEFAULT_NAMES_MAX) {
        json_file_complain(file, defaults, NULL,
                           "a policy may have %d defaults at most; match names by pattern",
                           DEFAULT_NAMES_MAX);
        return 0;
    }
    if (!(policy->defaults = calloc(json_array_size(defaults) + 1, sizeof(DefaultRequest))))
        return -ENOMEM;
    FOREACH_ELEMENT (object, defaults) {
        DefaultRequest *given = &policy->defaults[policy->n_defaults++];

        read_default(file, object, given);
        if (!policy_match(policy, given->request.tenant))
            string_list_say(
                &policy->warnings,
                "guests named \"%s\" get the tenant \"%s\", which no rule matches, so they are refused",
                given->name_pattern, given->request.tenant);
    }
    return 0;
}

int policy_parse(const char *source, const char *text, Policy *ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};
    _cleanup_(policy_done) Policy policy = {0};

    int r = json_file_parse(&file, source, text, error);
    if (r != 0)
        return r;

    json_file_check_keys(
        &file, file.root,
        WORDS("format", "description", "rules", "passthrough_tenants", "unmanaged", "defaults"));
    json_file_require(&file, file.root, "rules");
    policy.many_passthrough_tenants =
        json_file_get_word(&file, file.root, "passthrough_tenants", passthrough_tenants_words, 0);
    policy.refuse_unmanaged = json_file_get_word(&file, file.root, "unmanaged", unmanaged_words, 0);

    json_t *rules = json_file_get_array(&file, file.root, "rules", JSON_OBJECT);
    if (json_array_size(rules) > RULES_MAX) {
        json_file_complain(&file, rules, NULL, "a policy may have %d rules at most; match tenants by pattern",
                           RULES_MAX);
        return file.result;
    }
    if (!(policy.rules = calloc(json_array_size(rules) + 1, sizeof(Rule))))
        return -ENOMEM;
    FOREACH_ELEMENT (object, rules) {
        Rule *rule = &policy.rules[policy.n_rules++];

        if ((r = read_rule(&file, object, policy.n_rules, rule)) != 0)
            return r;
        check_against_earlier(&file, object, &policy, rule);
    }
    if (policy.n_rules == 0)
        string_list_say(&policy.warnings, "there are no rules, so every guest is refused");
    r = read_defaults(&file, &policy);
    if (r != 0 || file.result != 0)
        return r != 0 ? r : file.result;
    *ret = policy;
    policy = (Policy){0};
    return 0;
}

int policy_load(const char *path, Policy *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    if (!path && file_is_absent(NSEV_POLICY_PATH))
        return policy_parse("the default policy", default_policy_text, ret, error);
    path = path ? path : NSEV_POLICY_PATH;

    int r = input_read(path, &text, error);
    return r != 0 ? r : policy_parse(input_name(path), text, ret, error);
}

const Rule *policy_match(const Policy *policy, const char *tenant) {
    _cleanup_free_ char *folded = tenant_fold(tenant);

    for (size_t i = 0; folded && i < policy->n_rules; i++)
        if (pattern_matches(policy->rules[i].folded_pattern, folded))
            return &policy->rules[i];
    return NULL;
}

const DefaultRequest *policy_find_default(const Policy *policy, const char *name) {
    for (size_t i = 0; i < policy->n_defaults; i++)
        if (pattern_matches(policy->defaults[i].name_pattern, name))
            return &policy->defaults[i];
    return NULL;
}

RequestOptions default_request_options(const DefaultRequest *given) {
    RequestOptions options = {0};

    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        if (given->given[field])
            options.values[field] = request_get(&given->request, field);
    return options;
}

static json_t *default_to_json(const DefaultRequest *given) {
    _cleanup_json_ json_t *request = json_object();

    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        json_build_member(&request, request_field_names[field],
                          json_string(request_get(&given->request, field)));
    return json_pack("{s:{s:s}, s:O}", "match", "name", given->name_pattern, "request", request);
}

static json_t *rule_to_json(const Rule *rule) {
    _cleanup_json_ json_t *mechanisms = json_array(), *quota = json_object();

    for (size_t i = 0; i < rule->n_mechanisms; i++)
        json_build_item(&mechanisms, json_string(mechanism_names[rule->mechanisms[i]]));
    for (Quota q = 0; q < _QUOTA_MAX; q++)
        if (rule->quota[q] != QUOTA_UNLIMITED)
            json_build_member(&quota, quota_names[q], json_integer((json_int_t)rule->quota[q]));
    return json_pack("{s:s, s:{s:s}, s:O, s:s, s:b, s:b, s:O}", "name", rule->name, "match", "tenant",
                     rule->tenant_pattern, "mechanisms", mechanisms, "min_variant",
                     variant_names[rule->min_variant], "allow_debug", rule->allow_debug, "allow_vmsa_pool",
                     rule->allow_vmsa_pool, "quota", quota);
}

json_t *policy_to_json(const Policy *policy) {
    _cleanup_json_ json_t *rules = json_array(), *defaults = json_array();

    for (size_t i = 0; i < policy->n_rules; i++)
        json_build_item(&rules, rule_to_json(&policy->rules[i]));
    for (size_t i = 0; i < policy->n_defaults; i++)
        json_build_item(&defaults, default_to_json(&policy->defaults[i]));
    return json_pack("{s:O, s:O, s:s, s:s, s:o}", "rules", rules, "defaults", defaults, "passthrough_tenants",
                     passthrough_tenants_words[policy->many_passthrough_tenants], "unmanaged",
                     unmanaged_words[policy->refuse_unmanaged], "warnings",
                     json_from_string_list(&policy->warnings));
}
