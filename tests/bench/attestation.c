/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What nsev adds to the cryptography of attestation. These need no sandbox. */

#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <time.h>

#include "lib/attest/verify.h"
#include "tests/bench/bench.h"

#define SAMPLES 1000
#define RSA_BITS 4096
#define YEAR_SEC (365L * 86400)
#define DER_SIZE_MAX 2048

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)
DEFINE_CLEANUP(ECDSA_SIG *, ECDSA_SIG_free)

/* A message and its signature, with the signer's key ready for use. */
typedef struct Signed {
    EVP_PKEY *signer;
    uint8_t message[DER_SIZE_MAX], signature[RSA_BITS / 8];
    size_t message_size, signature_size;
} Signed;

/* A report and a chain of the shape and sizes of Milan's, under a root that is made here. */
typedef struct Evidence {
    EVP_PKEY *keys[3]; /* root, intermediate and chip */
    uint8_t certificates[3][DER_SIZE_MAX];
    size_t sizes[3];
    Report report;
    Signed signatures[3]; /* those that a verifier cannot do without: of intermediate, chip and report */
} Evidence;

static void evidence_done(Evidence *evidence) {
    for (size_t i = 0; i < ELEMENTSOF(evidence->keys); i++)
        EVP_PKEY_free(evidence->keys[i]);
}

static bool set_name(X509_NAME *name, const char *common_name) {
    const char *const fields[][2] = {{"OU", "Benchmarking"},         {"C", "US"},
                                     {"L", "No such place"},         {"ST", "CA"},
                                     {"O", "A maker of processors"}, {"CN", common_name}};
    bool ok = true;

    for (size_t i = 0; ok && i < ELEMENTSOF(fields); i++)
        ok = X509_NAME_add_entry_by_txt(name, fields[i][0], MBSTRING_ASC, (const uint8_t *)fields[i][1], -1,
                                        -1, 0);
    return ok;
}

static bool add_extension(X509 *certificate, const char *name, const char *value) {
    _cleanup_(X509_EXTENSION_freep) X509_EXTENSION *extension = X509V3_EXT_conf(NULL, NULL, name, value);

    return extension && X509_add_ext(certificate, extension, -1);
}

#define AMD_OID "1.3.6.1.4.1.3704.1."

static bool add_extensions(X509 *certificate, const Report *of_chip) {
    static const char *const numbers[] = {AMD_OID "1",   AMD_OID "3.1", AMD_OID "3.2",
                                          AMD_OID "3.3", AMD_OID "3.4", AMD_OID "3.5",
                                          AMD_OID "3.6", AMD_OID "3.7", AMD_OID "3.8"};
    char chip[sizeof(HexText) + 4];

    if (!of_chip)
        return add_extension(certificate, "basicConstraints", "critical,CA:TRUE") &&
               add_extension(certificate, "keyUsage", "critical,keyCertSign") &&
               add_extension(certificate, "subjectKeyIdentifier",
                             "000102030405060708090a0b0c0d0e0f10111213") &&
               add_extension(certificate, "crlDistributionPoints",
                             "URI:https://kds.example/vcek/v1/Milan/crl");

    snprintf(chip, sizeof(chip), "DER:%s", HEX_OF(of_chip->chip_id));
    bool ok = add_extension(certificate, AMD_OID "2", "ASN1:IA5:Milan-B0") &&
              add_extension(certificate, AMD_OID "4", chip);
    for (size_t i = 0; ok && i < ELEMENTSOF(numbers); i++)
        ok = add_extension(certificate, numbers[i], "ASN1:INT:0");
    return ok;
}

static bool use_pss(EVP_PKEY *key, EVP_PKEY_CTX *context) {
    return !EVP_PKEY_is_a(key, "RSA") || (EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) == 1 &&
                                          EVP_PKEY_CTX_set_rsa_pss_saltlen(context, SHA384_SIZE) == 1);
}

static bool begin_signing(EVP_MD_CTX *context, EVP_PKEY *key) {
    EVP_PKEY_CTX *parameters;

    return context && EVP_DigestSignInit(context, &parameters, EVP_sha384(), NULL, key) == 1 &&
           use_pss(key, parameters);
}

static bool issue(Evidence *evidence, size_t level) {
    static const char *const names[] = {"ARK-Bench", "SEV-Bench", "SEV-VCEK"};
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    _cleanup_(X509_freep) X509 *certificate = X509_new();
    size_t issuer = level > 0 ? level - 1 : 0;
    Signed *bare = &evidence->signatures[issuer];
    uint8_t *der = evidence->certificates[level], *message = bare->message;
    const ASN1_BIT_STRING *signature;

    if (!certificate || !X509_set_version(certificate, X509_VERSION_3) ||
        !X509_set_pubkey(certificate, evidence->keys[level]) ||
        !set_name(X509_get_subject_name(certificate), names[level]) ||
        !set_name(X509_get_issuer_name(certificate), names[issuer]) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), -YEAR_SEC) ||
        !X509_gmtime_adj(X509_getm_notAfter(certificate), YEAR_SEC) ||
        !add_extensions(certificate, level == 2 ? &evidence->report : NULL) ||
        !begin_signing(context, evidence->keys[issuer]) || !X509_sign_ctx(certificate, context) ||
        i2d_X509(certificate, NULL) > DER_SIZE_MAX)
        return false;

    evidence->sizes[level] = (size_t)i2d_X509(certificate, &der);
    X509_get0_signature(&signature, NULL, certificate);
    bare->signer = evidence->keys[issuer];
    bare->message_size = (size_t)i2d_re_X509_tbs(certificate, &message);
    bare->signature_size = sizeof(bare->signature);
    memcpy(bare->signature, ASN1_STRING_get0_data(signature), bare->signature_size);
    return true;
}

static bool sign_report(Evidence *evidence) {
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    Signed *bare = &evidence->signatures[2];
    const uint8_t *der = bare->signature;
    uint8_t *r = evidence->report.signature, *s = r + EC_FIELD_SIZE;

    *bare = (Signed){evidence->keys[2], .message_size = REPORT_SIGNED_SIZE,
                     .signature_size = sizeof(bare->signature)};
    memcpy(bare->message, &evidence->report, REPORT_SIGNED_SIZE);
    if (!begin_signing(context, bare->signer) ||
        EVP_DigestSign(context, bare->signature, &bare->signature_size, bare->message, bare->message_size) !=
            1)
        return false;

    _cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)bare->signature_size);
    return pair && BN_bn2lebinpad(ECDSA_SIG_get0_r(pair), r, EC_FIELD_SIZE) > 0 &&
           BN_bn2lebinpad(ECDSA_SIG_get0_s(pair), s, EC_FIELD_SIZE) > 0;
}

static int make_evidence(Evidence *evidence, Error *error) {
    *evidence = (Evidence){
        .keys = {EVP_RSA_gen(RSA_BITS), EVP_RSA_gen(RSA_BITS), EVP_EC_gen("P-384")},
        .report = {.version = {3},
                   .policy = {0, 0, 3},
                   .signature_algorithm = {1},
                   .cpu_family = 0x19,
                   .chip_id = {1}},
    };

    bool ok = evidence->keys[0] && evidence->keys[1] && evidence->keys[2];
    for (size_t level = 0; ok && level < ELEMENTSOF(evidence->keys); level++)
        ok = issue(evidence, level);
    return ok && sign_report(evidence) ? 0 : crypto_fault(error, "make a chain");
}

static int check_signatures(const Evidence *evidence, Error *error) {
    for (const Signed *item = evidence->signatures;
         item < evidence->signatures + ELEMENTSOF(evidence->signatures); item++) {
        _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
        EVP_PKEY_CTX *parameters;

        if (!context || EVP_DigestVerifyInit(context, &parameters, EVP_sha384(), NULL, item->signer) != 1 ||
            !use_pss(item->signer, parameters) ||
            EVP_DigestVerify(context, item->signature, item->signature_size, item->message,
                             item->message_size) != 1)
            return crypto_fault(error, "check a signature");
    }
    return 0;
}

/* From bytes to a verdict, with nothing kept from the last time. */
static int verify(Evidence *evidence, Error *error) {
    const ReportDemands demands = {
        .now = time(NULL), .has_report_data = true, .min_tcb = {{{PRODUCT_MILAN, .tcb = empty_tcb}}, 1}};
    _cleanup_(endorsement_done) Endorsement endorsement = {0};
    _cleanup_checks_ Checks checks = {.skipped = REQUIRED_BIT(REQUIRED_REVOCATION)};
    bool complete = false;
    Report report;

    int r = report_parse("report", &(Blob){(uint8_t *)&evidence->report, REPORT_SIZE}, &report, error);
    for (size_t i = 0; r == 0 && i < ELEMENTSOF(evidence->certificates); i++)
        r = bundle_add(i == 0 ? &endorsement.own_roots : &endorsement.given, "certificate",
                       &(Blob){evidence->certificates[i], evidence->sizes[i]}, error);
    if (r != 0)
        return r;

    endorsement_choose(&endorsement, &report);
    r = report_check(&report, &endorsement, &demands, &(Expectation){.digest.size = SHA384_SIZE}, &checks,
                     &complete, error);
    return r != 0 ? r : complete ? checks_verdict(&checks, error) : -ENOKEY;
}

int measure_verify(Error *error) {
    _cleanup_(evidence_done) Evidence evidence = {0};
    double whole[SAMPLES], bare[SAMPLES];

    int r = make_evidence(&evidence, error);
    for (size_t i = 0; r == 0 && i < SAMPLES; i++) {
        double begun = now_ms();
        r = verify(&evidence, error);
        whole[i] = now_ms() - begun;

        begun = now_ms();
        keep_first(&r, check_signatures(&evidence, error));
        bare[i] = now_ms() - begun;
    }
    if (r != 0)
        return r;

    double whole_ms = percentile(whole, SAMPLES, 50), bare_ms = percentile(bare, SAMPLES, 50);
    print_row((Row){"Verifying an SNP report, against its three bare signature checks", "ms", whole_ms,
                    bare_ms, "1.3x at most"});
    print_row(
        (Row){"The same, as verifications a second on one core", "/s", 1000 / whole_ms, 1000 / bare_ms, "-"});
    return 0;
}

static int digest_firmware(const LaunchPlan *plan, Error *error) {
    _cleanup_(launch_image_done) LaunchImage image = {0};
    Digest digest;

    int r = launch_image_load(plan, &image, error);
    return r != 0 ? r : launch_digest(plan, &image, &digest, error);
}

static int hash_firmware(const Blob *firmware, Error *error) {
    uint8_t hash[SHA384_SIZE];

    return EVP_Digest(firmware->bytes, firmware->size, hash, NULL, EVP_sha384(), NULL)
               ? 0
               : crypto_fault(error, "hash");
}

int measure_digest(Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    _cleanup_blob_ Blob firmware = {0};
    double whole[SAMPLES], bare[SAMPLES];

    launch_plan_init(&plan, VARIANT_SNP);
    launch_plan_set_vcpu_type(&plan, "EPYC-Milan");
    plan.vcpus = 4;

    int r = launch_plan_set(&plan.firmware, default_settings.firmware);
    if (r == 0)
        r = blob_read_raw(plan.firmware, FIRMWARE_SIZE_MAX, &firmware, error);
    for (size_t i = 0; r == 0 && i < SAMPLES; i++) {
        double begun = now_ms();
        r = digest_firmware(&plan, error);
        whole[i] = now_ms() - begun;

        begun = now_ms();
        keep_first(&r, hash_firmware(&firmware, error));
        bare[i] = now_ms() - begun;
    }
    if (r == 0)
        print_row((Row){"An SNP launch digest, against bare SHA-384 of its firmware", "ms",
                        percentile(whole, SAMPLES, 50), percentile(bare, SAMPLES, 50), "1.3x at most"});
    return r;
}
