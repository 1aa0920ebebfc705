/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/expectation.h"
#include "lib/attest/sev-certificate.h"

/* The tenant's side of an SEV or ES launch. Keys and secrets are wiped from memory after use. */

#define SESSION_NONCE_SIZE 16

/* Known only to the tenant and the Secure Processor. */
typedef struct SessionKeys {
    uint8_t tek[AES_KEY_SIZE]; /* encrypts secrets */
    uint8_t tik[AES_KEY_SIZE]; /* authenticates the policy, the measurement and secrets */
} SessionKeys;

void session_keys_done(SessionKeys *keys);
#define _cleanup_session_keys_ _cleanup_(session_keys_done)

/* Whether session_create() made them. Those of other programs serve as well, but cannot be recognised. */
bool session_keys_are_ours(const SessionKeys *keys);

/* Those keys, wrapped for the Secure Processor, in the firmware's layout. */
typedef struct SessionBlob {
    uint8_t nonce[SESSION_NONCE_SIZE];
    uint8_t wrapped_keys[sizeof(SessionKeys)];
    uint8_t iv[AES_IV_SIZE];
    uint8_t wrap_mac[SHA256_SIZE];
    uint8_t policy_mac[SHA256_SIZE];
} SessionBlob;

/* What goes in <launchSecurity>. None of it is secret. */
typedef struct Session {
    uint8_t dh_certificate[SEV_CERTIFICATE_SIZE];
    SessionBlob blob;
} Session;

/* Makes new keys, and wraps them for the holder of the PDH's private key. */
int session_create(const SevCertificate *pdh, uint32_t policy, SessionKeys *ret_keys, Session *ret,
                   Error *error);

/* What the firmware says of a launch that has not yet run. */
typedef struct LaunchMeasurement {
    uint8_t api_major, api_minor, build;
    uint32_t policy;
    uint8_t mac[SHA256_SIZE];
    uint8_t nonce[SESSION_NONCE_SIZE];
} LaunchMeasurement;

/* Takes what 'nsevctl launch show --json' or 'virsh domlaunchsecinfo' printed. */
int launch_measurement_read(JsonFile *document, LaunchMeasurement *ret);
/* As libvirt spells it. NULL when out of memory. */
char *launch_measurement_format(const LaunchMeasurement *measurement);

int launch_measurement_check(const LaunchMeasurement *measurement, const SessionKeys *keys,
                             const Expectation *expectation, Checks *checks, Error *error);

/*
 * A session is bound to a policy, so the domain must state its own. This gives it a <launchSecurity> if it
 * has none, for SEV-ES unless it asks for SEV.
 */
int session_domain_prepare(const char *source, Domain *domain, LaunchSecurity *ret, Error *error);

/* Puts a session in that element, in place of any other. Afterwards the domain may only be freed. */
int session_domain_format(Domain *domain, const Session *session, char **ret_xml);
