/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/rules.h"

#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/base/pattern.h"
#include "lib/domain/tenant-name.h"

const char default_policy_text[] =
    "{\"format\": 1, \"rules\": [{\"name\": \"default\", \"mechanisms\": [\"passthrough\", \"virtualization\"]}]}";

static const char *const passthrough_tenants_words[] = {"one", "many", NULL};
static const char *const unmanaged_words[] = {"count", "refuse", NULL};

void policy_done(Policy *policy) {
    for (size_t i = 0; i < policy->n_rules; i++) {
        string_list_done(&policy->rules[i].tenant_patterns);
        string_list_done(&policy->rules[i].folded_patterns);
        string_list_done(&policy->rules[i].wildcards);
        string_list_done(&policy->rules[i].network_patterns);
    }
    json_decref(policy->named_tenants);
    free(policy->rules);
    free(policy->defaults);
    string_list_done(&policy->warnings);
    *policy = (Policy){0};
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

static void read_tenants(JsonFile *file, json_t *match, Rule *rule) {
    json_t *given = json_object_get(match, "tenant");

    json_file_check_keys(file, match, WORDS("tenant"));
    if (json_is_array(given)) {
        json_t *list = json_file_get_array(file, match, "tenant", JSON_STRING);

        if (json_array_size(given) == 0)
            json_file_complain(file, given, NULL, "\"tenant\" lists nobody; add a name, or remove the rule");
        FOREACH_ELEMENT (item, list)
            pattern_read_tenant(file, item, &rule->tenant_patterns, &rule->folded_patterns);
    } else if (json_file_get_string(file, match, "tenant")) {
        pattern_read_tenant(file, given, &rule->tenant_patterns, &rule->folded_patterns);
    } else {
        string_list_add(&rule->tenant_patterns, "*");
        string_list_add(&rule->folded_patterns, "*");
    }
}

static void read_networks(JsonFile *file, json_t *object, Rule *rule) {
    json_t *list = json_file_get_array(file, object, "networks", JSON_STRING);
    char pattern[PATTERN_SIZE];

    rule->lists_networks = list != NULL;
    if (json_array_size(list) > NETWORKS_MAX)
        json_file_complain(file, list, NULL, "a rule may list %d networks at most; match them by pattern",
                           NETWORKS_MAX);
    else
        FOREACH_ELEMENT (item, list) {
            pattern_read_name(file, item, pattern);
            string_list_add(&rule->network_patterns, pattern);
        }
}

static int read_rule(JsonFile *file, json_t *object, Policy *policy, Rule *rule) {
    snprintf(rule->name, sizeof(rule->name), "rule %zu", policy->n_rules);

    json_file_check_keys(file, object,
                         WORDS("name", "match", "mechanisms", "min_variant", "min_attestation", "networks",
                               "allow_debug", "allow_vmsa_pool", "require_xpti", "quota", "guarantee"));
    json_file_get_text(file, object, "name", rule->name, sizeof(rule->name));
    read_tenants(file, json_file_get_object(file, object, "match"), rule);
    read_mechanisms(file, object, rule);
    rule->min_variant = (Variant)(json_file_get_word(file, object, "min_variant", variant_names + 1, 0) + 1);
    rule->min_attestation =
        (Attestation)json_file_get_word(file, object, "min_attestation", attestation_names, 0);
    read_networks(file, object, rule);
    json_file_get_bool(file, object, "allow_debug", &rule->allow_debug);
    json_file_get_bool(file, object, "allow_vmsa_pool", &rule->allow_vmsa_pool);
    json_file_get_bool(file, object, "require_xpti", &rule->require_xpti);
    quota_read(file, json_file_get_object(file, object, "quota"), rule->quota);
    policy->has_guarantees |=
        guarantees_read(file, json_file_get_object(file, object, "guarantee"), rule->guarantees);
    return rule->tenant_patterns.failed || rule->folded_patterns.failed || rule->network_patterns.failed
               ? -ENOMEM
               : 0;
}

/* With guarantees, each decision matches every tenant, so a long list of names must not be searched. */
static int index_tenants(Policy *policy, Rule *rule) {
    FOREACH_STRING (pattern, &rule->folded_patterns)
        if (!pattern_is_literal(*pattern))
            string_list_add(&rule->wildcards, *pattern);
        else if (!json_object_get(policy->named_tenants, *pattern))
            json_build_member(&policy->named_tenants, *pattern, json_integer(rule - policy->rules));
    return policy->named_tenants && !rule->wildcards.failed ? 0 : -ENOMEM;
}

static const Rule *find_shadow(const Policy *policy, const Rule *rule, const char *pattern) {
    for (const Rule *earlier = policy->rules; earlier < rule; earlier++)
        FOREACH_STRING (other, &earlier->folded_patterns)
            if (pattern_shadows(*other, pattern))
                return earlier;
    return NULL;
}

static void check_against_earlier(JsonFile *file, json_t *object, Policy *policy, const Rule *rule) {
    const StringList *patterns = &rule->folded_patterns;

    for (const Rule *earlier = policy->rules; earlier < rule; earlier++)
        if (streq(earlier->name, rule->name))
            json_file_complain(file, object, "name", "two rules are named \"%s\"; rename one", rule->name);

    for (size_t i = 0; i < patterns->count; i++) {
        const Rule *shadow = find_shadow(policy, rule, patterns->items[i]);

        if (shadow && patterns->count == 1)
            string_list_say(&policy->warnings,
                            "rule \"%s\" never applies, as \"%s\" matches its tenants first; move it up",
                            rule->name, shadow->name);
        else if (shadow)
            string_list_say(&policy->warnings,
                            "rule \"%s\" never applies to \"%s\", as \"%s\" matches that first; move it up",
                            rule->name, rule->tenant_patterns.items[i], shadow->name);
    }
}

static size_t count_tenant_patterns(json_t *rules) {
    size_t count = 0;

    FOREACH_ELEMENT (rule, rules)
        count += MAX_OF(member_count(json_object_get(rule, "match"), "tenant"), 1);
    return count;
}

static void check_percentages(JsonFile *file, json_t *rules, const Policy *policy) {
    for (Pool pool = 0; pool < _POOL_MAX; pool++) {
        uint64_t sum = 0;

        for (const Rule *rule = policy->rules; rule < policy->rules + policy->n_rules; rule++)
            sum += rule->guarantees[pool].is_percent ? rule->guarantees[pool].amount : 0;
        if (sum > 100)
            json_file_complain(file, rules, NULL, "the rules guarantee %" PRIu64 "%% of pool %s; lower some",
                               sum, pool_names[pool]);
    }
}

static void read_default(JsonFile *file, json_t *object, DefaultRequest *ret) {
    json_t *match = json_file_get_object(file, object, "match"),
           *request = json_file_get_object(file, object, "request");

    *ret = (DefaultRequest){.name_pattern = "*", .request = default_request};
    json_file_check_keys(file, object, WORDS("match", "request"));
    json_file_require(file, object, "request");
    json_file_check_keys(file, match, WORDS("name"));
    if (json_file_get_string(file, match, "name"))
        pattern_read_name(file, json_object_get(match, "name"), ret->name_pattern);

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
    if (count_tenant_patterns(rules) > TENANT_PATTERNS_MAX) {
        json_file_complain(&file, rules, NULL, "a policy may list %d tenants at most; match them by pattern",
                           TENANT_PATTERNS_MAX);
        return file.result;
    }
    if (!(policy.rules = calloc(json_array_size(rules) + 1, sizeof(Rule))) ||
        !(policy.named_tenants = json_object()))
        return -ENOMEM;
    FOREACH_ELEMENT (object, rules) {
        Rule *rule = &policy.rules[policy.n_rules++];

        if ((r = read_rule(&file, object, &policy, rule)) != 0 || (r = index_tenants(&policy, rule)) != 0)
            return r;
        check_against_earlier(&file, object, &policy, rule);
    }
    check_percentages(&file, rules, &policy);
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
    json_t *named = folded ? json_object_get(policy->named_tenants, folded) : NULL;

    for (size_t i = 0; folded && i < policy->n_rules; i++)
        if ((named && i == (size_t)json_integer_value(named)) ||
            patterns_match(&policy->rules[i].wildcards, folded))
            return &policy->rules[i];
    return NULL;
}

const DefaultRequest *policy_find_default(const Policy *policy, const char *name) {
    for (size_t i = 0; i < policy->n_defaults; i++)
        if (pattern_matches(policy->defaults[i].name_pattern, name))
            return &policy->defaults[i];
    return NULL;
}

void policy_check_guarantees(const Policy *policy, const Amounts *totals, StringList *warnings) {
    for (Pool pool = 0; pool < _POOL_MAX; pool++) {
        uint64_t total = totals->of[pool], sum = 0;
        bool any = false;

        for (const Rule *rule = policy->rules; rule < policy->rules + policy->n_rules; rule++) {
            sum += guarantee_size(rule->guarantees[pool], total);
            any |= rule->guarantees[pool].amount > 0;
        }
        if (any && total == 0)
            string_list_say(
                warnings,
                "the rules guarantee a part of pool %s, which this host lacks; see 'nsevctl capacity'",
                pool_names[pool]);
        else if (sum > total)
            string_list_say(warnings,
                            "the rules guarantee %" PRIu64 " %s of pool %s, which has only %" PRIu64
                            ", so not all can be kept; lower some",
                            sum, pool_unit(pool), pool_names[pool], total);
    }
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
    const StringList *tenants = &rule->tenant_patterns;
    _cleanup_json_ json_t *mechanisms = json_array();

    for (size_t i = 0; i < rule->n_mechanisms; i++)
        json_build_item(&mechanisms, json_string(mechanism_names[rule->mechanisms[i]]));

    /* clang-format off */
    return json_pack("{s:s, s:{s:o}, s:O, s:s, s:s, s:o, s:b, s:b, s:b, s:o, s:o}",
                     "name", rule->name,
                     "match", "tenant", tenants->count == 1 ? json_string(tenants->items[0]) : json_from_string_list(tenants),
                     "mechanisms", mechanisms,
                     "min_variant", variant_names[rule->min_variant],
                     "min_attestation", attestation_names[rule->min_attestation],
                     "networks", rule->lists_networks ? json_from_string_list(&rule->network_patterns) : json_null(),
                     "allow_debug", rule->allow_debug,
                     "allow_vmsa_pool", rule->allow_vmsa_pool,
                     "require_xpti", rule->require_xpti,
                     "quota", quota_to_json(rule->quota),
                     "guarantee", guarantees_to_json(rule->guarantees));
    /* clang-format on */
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
