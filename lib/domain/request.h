/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/error.h"

#define TENANT_SIZE 256

typedef enum Attestation {
    ATTESTATION_NONE,
    ATTESTATION_SOFTWARE,
    ATTESTATION_HARDWARE,
} Attestation;

extern const char *const attestation_names[];

/* What <nsev:guest> asks for. "auto" is MECHANISM_NONE and VARIANT_NONE. */
typedef struct Request {
    char tenant[TENANT_SIZE];
    bool trusts_l1;
    Mechanism mechanism;
    Variant variant;
    Variant min_variant;
    Attestation attestation;
    bool introspection;
} Request;

extern const Request default_request;

typedef enum RequestField {
    REQUEST_TENANT,
    REQUEST_L1,
    REQUEST_MECHANISM,
    REQUEST_VARIANT,
    REQUEST_MIN_VARIANT,
    REQUEST_ATTESTATION,
    REQUEST_INTROSPECTION,
    _REQUEST_FIELD_MAX,
} RequestField;

/* The attribute names, which are also nsevctl's options. */
extern const char *const request_field_names[];

/* Values given beside the XML. They override its own; NULL leaves one alone. */
typedef struct RequestOptions {
    const char *values[_REQUEST_FIELD_MAX];
} RequestOptions;

/* `origin` begins the message if the value is wrong. */
int request_set(Request *request, RequestField field, const char *value, const char *origin, Error *error);
/* The field's value as nsev spells it. */
const char *request_get(const Request *request, RequestField field);
