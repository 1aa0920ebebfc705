/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/tenant-directory.h"

/* The domain XML that reaches nothing on the host, as a tree of rules. Whatever it leaves out is refused. */

/* What an element may hold, beyond the children that its rule lists. */
typedef enum Content {
    CONTENT_NONE,
    CONTENT_WORD,   /* letters, digits and ._:+-, so neither a path nor a list of QEMU options */
    CONTENT_TEXT,   /* libvirt passes it to the guest as data, or only stores it */
    CONTENT_OPAQUE, /* libvirt acts on nothing inside */
    CONTENT_TENANT_FILE,
    CONTENT_IMAGE, /* a disk or a layer of one, checked together with its format and source */
    CONTENT_OS,
    CONTENT_LOADER,
    CONTENT_EMULATOR,
    CONTENT_RANDOM_DEVICE,
    CONTENT_ON_EVENT,
} Content;

typedef struct ElementRule {
    const char *names; /* "a|b" */
    /* Separated by spaces. "name" takes any word, "name=a|b" one of those, and "name=*" any text. */
    const char *attributes;
    Content content;
    const struct ElementRule *children; /* ends with a rule that has no names */
    const char *required;               /* an attribute whose default would not be safe */
    bool repeats;
} ElementRule;

#define RULES(...)                      \
    .children = (const ElementRule[]) { \
        __VA_ARGS__, {0}                \
    }

/* What to do about a commonly used element that is not allowed. */
typedef struct ElementRemedy {
    const char *element, *text;
} ElementRemedy;

typedef struct AllowList {
    ElementRule domain;
    const ElementRemedy *remedies; /* ends with a zeroed one */
} AllowList;

typedef struct Tenancy {
    const AllowList *list;
    const Domain *domain;
    const Target *target;
    Error *error;
    const xmlNode *exempt; /* an element that the caller checks itself */

    char directory[TENANT_DIRECTORY_SIZE + 1]; /* the tenant's, with a final slash */
    size_t refusals;
    bool failed;
} Tenancy;

#define forbid(check, node, ...) \
    ((check)->refusals++, (check)->failed |= xml_complain((node), (check)->error, __VA_ARGS__) < 0)

/* `choices` is "a|b", and ends at a space if not before. */
bool is_among(const char *word, const char *choices);

void tenancy_check_domain(Tenancy *check);
void tenancy_check_attributes(Tenancy *check, const xmlNode *node, const ElementRule *rule);
/* Gives REFUSAL_NOT_AUTHORIZED if anything was forbidden. */
int tenancy_result(const Tenancy *check);
