/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/domain/request.h"

#define RULE_NAME_SIZE 128
#define RULES_MAX 1024
#define QUOTA_UNLIMITED UINT64_MAX

typedef enum Quota {
    QUOTA_GUESTS,
    QUOTA_ASIDS,
    QUOTA_MEMORY_MIB,
    QUOTA_STORAGE_MIB, /* of uploads, which launches have no part in */
    _QUOTA_MAX,
} Quota;

extern const char *const quota_names[];

typedef struct Rule {
    char name[RULE_NAME_SIZE];
    char tenant_pattern[256];
    char *folded_pattern;
    Mechanism mechanisms[2]; /* in order of preference */
    size_t n_mechanisms;
    Variant min_variant;
    bool allow_debug;
    bool allow_vmsa_pool;
    uint64_t quota[_QUOTA_MAX]; /* for each tenant that the rule matches */
} Rule;

/* The request for guests that reach libvirt without one. */
typedef struct DefaultRequest {
    char name_pattern[256];
    Request request;
    bool given[_REQUEST_FIELD_MAX];
} DefaultRequest;

/* The options point into `given`. */
RequestOptions default_request_options(const DefaultRequest *given);

typedef struct Policy {
    Rule *rules;
    size_t n_rules;
    DefaultRequest *defaults;
    size_t n_defaults;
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

json_t *policy_to_json(const Policy *policy);
