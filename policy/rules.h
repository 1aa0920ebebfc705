/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/request.h"
#include "policy/limits.h"
#include "policy/patterns.h"

#define RULE_NAME_SIZE 128
#define RULES_MAX 1024
#define TENANT_PATTERNS_MAX 2048 /* in all rules together */
#define NETWORKS_MAX 64

typedef struct Rule {
    char name[RULE_NAME_SIZE];
    StringList tenant_patterns, folded_patterns;
    StringList wildcards;    /* the folded patterns that are not plain names */
    Mechanism mechanisms[2]; /* in order of preference */
    size_t n_mechanisms;
    Variant min_variant;
    bool allow_debug;
    bool allow_vmsa_pool;
    bool require_xpti;
    Attestation min_attestation;
    bool lists_networks; /* and so they bind root's definitions too */
    StringList network_patterns;
    uint64_t quota[_QUOTA_MAX];      /* for each tenant that the rule matches */
    Guarantee guarantees[_POOL_MAX]; /* for all of them together */
} Rule;

/* The request for guests that reach libvirt without one. */
typedef struct DefaultRequest {
    char name_pattern[PATTERN_SIZE];
    Request request;
    bool given[_REQUEST_FIELD_MAX];
} DefaultRequest;

/* The options point into `given`. */
RequestOptions default_request_options(const DefaultRequest *given);

typedef struct Policy {
    Rule *rules;
    size_t n_rules;
    json_t *named_tenants; /* the index of the first rule that has each plain name */
    DefaultRequest *defaults;
    size_t n_defaults;
    bool has_guarantees;
    bool many_passthrough_tenants;
    bool refuse_unmanaged;
    StringList warnings;
} Policy;

/* The policy of a host that has no policy file. */
extern const char default_policy_text[];

int policy_parse(const char *source, const char *text, Policy *ret, Error *error);
/* With no path, reads the system's policy, or gives the default if there is none. */
int policy_load(const char *path, Policy *ret, Error *error);

void policy_done(Policy *policy);

/* The first rule that matches, or NULL. Tenants are compared as tenant_fold() spells them. */
const Rule *policy_match(const Policy *policy, const char *tenant);
/* The first default request for a domain of this name, or NULL. */
const DefaultRequest *policy_find_default(const Policy *policy, const char *name);

/* Says which guarantees this host cannot keep. */
void policy_check_guarantees(const Policy *policy, const Amounts *totals, StringList *warnings);

json_t *policy_to_json(const Policy *policy);
