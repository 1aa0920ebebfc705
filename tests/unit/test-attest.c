/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/launch-inputs.h"
#include "lib/attest/secret.h"
#include "lib/attest/verify.h"
#include "lib/base/file.h"
#include "tests/unit/testing.h"

#include <sys/mman.h>

static char *source_path(const char *name) {
    const char *source = getenv("NSEV_SOURCE");

    return text_format("%s/%s", source ? source : ".", name);
}

static char *data_path(const char *set, const char *name) {
    _cleanup_free_ char *relative = text_format("../shared/data/%s/%s", set, name);

    return source_path(relative);
}

static bool source_has(const char *name) {
    _cleanup_free_ char *path = source_path(name);

    return path && !file_is_absent(path);
}

/* The public data lies beside a checkout. An unpacked release has none, even in CI. */
static json_t *load_vectors(const char *set, const char *name) {
    if (!source_has("../shared/data")) {
        require(!streq_ptr(getenv("CI"), "true") || !source_has(".git"));
        skip();
    }

    _cleanup_free_ char *path = data_path(set, name);
    json_t *vectors = json_load_file(path, 0, NULL);
    require(vectors);
    return vectors;
}

static const char *text_of(json_t *vector, const char *key) {
    const char *text = json_string_value(json_object_get(vector, key));

    require(text);
    return text;
}

static Blob bytes_of(json_t *vector, const char *key) {
    _cleanup_(error_done) Error error = {0};
    Blob blob = {0};

    require((strstr(key, "base64") ? blob_from_base64 : blob_from_hex)(key, text_of(vector, key), &blob,
                                                                       &error) == 0);
    return blob;
}

static Blob file_of(json_t *vector, const char *set, const char *key) {
    _cleanup_free_ char *path = data_path(set, text_of(vector, key));
    _cleanup_(error_done) Error error = {0};
    Blob blob = {0};

    require(blob_read(path, &blob, &error) == 0);
    return blob;
}

static void assert_bytes(const void *bytes, size_t size, Blob expected) {
    assert_int_equal(size, expected.size);
    assert_memory_equal(bytes, expected.bytes, size);
    blob_done(&expected);
}

static bool verifies(const Blob *bytes, Endorsement *endorsement, int64_t now) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {.skipped = REQUIRED_OF_REPORT};
    bool complete = false;
    Report report;

    if (report_parse("report", bytes, &report, &error) != 0)
        return false;
    endorsement->product = PRODUCT_UNKNOWN;
    endorsement_choose(endorsement, &report);
    require(report_check(&report, endorsement, &(ReportDemands){.now = now},
                         &(Expectation){.allow_debug = true}, &checks, &complete, &error) == 0);
    require(complete);
    return checks_verdict(&checks, &error) == 0;
}

static void test_flipping_any_signed_byte_fails(_unused_ void **state) {
    static const char *const certificates[] = {"certificate", "intermediate", "root"};
    _cleanup_json_ json_t *vectors = load_vectors("snp", "expected.json");
    json_t *vector;
    size_t i;

    json_array_foreach (json_object_get(vectors, "reports"), i, vector) {
        _cleanup_(endorsement_done) Endorsement endorsement = {0};
        _cleanup_(error_done) Error error = {0};
        _cleanup_blob_ Blob report = file_of(vector, "snp", "report");
        int64_t now = json_integer_value(json_object_get(vector, "verify_at_unix"));

        for (size_t j = 0; j < ELEMENTSOF(certificates); j++) {
            _cleanup_blob_ Blob der = file_of(vector, "snp", certificates[j]);

            require(bundle_add(&endorsement.given, certificates[j], &der, &error) == 0);
        }
        assert_true(verifies(&report, &endorsement, now));
        for (size_t at = 0; at < offsetof(Report, signature_padding); at++) {
            report.bytes[at] ^= 1 << at % 8;
            assert_false(verifies(&report, &endorsement, now));
            report.bytes[at] ^= 1 << at % 8;
        }
    }
    assert_int_equal(i, 7);
}

static void test_flipping_any_byte_of_a_certificate_fails(_unused_ void **state) {
    _cleanup_json_ json_t *vectors = load_vectors("snp", "expected.json");
    json_t *vector = json_array_get(json_object_get(vectors, "reports"), 0);
    _cleanup_blob_ Blob leaf = file_of(vector, "snp", "certificate"),
                        issuer = file_of(vector, "snp", "intermediate");
    _cleanup_(certificate_freep) Certificate *ask = NULL;
    _cleanup_(error_done) Error error = {0};

    require(certificate_parse("ask", (Piece){issuer.bytes, issuer.size}, &ask, &error) == 0);
    for (size_t at = 0; at <= leaf.size; at++) {
        _cleanup_(certificate_freep) Certificate *vcek = NULL;
        uint8_t flip = at < leaf.size; /* the last round changes nothing */

        leaf.bytes[at % leaf.size] ^= flip;
        assert_int_equal(certificate_parse("vcek", (Piece){leaf.bytes, leaf.size}, &vcek, &error) == 0 &&
                             certificate_is_issued_by(vcek, ask),
                         !flip);
        leaf.bytes[at % leaf.size] ^= flip;
    }
}

static void add_secret(SecretTable *table, json_t *secret) {
    _cleanup_blob_ Blob value = bytes_of(secret, "value_hex");
    _cleanup_close_ int fd = memfd_create("secret", MFD_CLOEXEC);
    _cleanup_free_ char *path = text_format("/proc/self/fd/%d", fd);
    _cleanup_(error_done) Error error = {0};
    Guid guid;

    require(fd >= 0 && write(fd, value.bytes, value.size) == (ssize_t)value.size);
    require(secret_name_parse(text_of(secret, "guid"), &guid));
    require(secret_table_add_file(table, &guid, path, &error) == 0);
}

static void test_secret_packets(_unused_ void **state) {
    _cleanup_json_ json_t *vectors = load_vectors("measure", "vectors.json");
    json_t *vector, *secret;
    size_t i, j;

    json_array_foreach (json_object_get(vectors, "launch_secrets"), i, vector) {
        _cleanup_blob_ Blob tek = bytes_of(vector, "test_tek"), tik = bytes_of(vector, "test_tik"),
                            iv = bytes_of(vector, "iv"), proof = bytes_of(vector, "measurement_base64");
        _cleanup_(error_done) Error error = {0};
        LaunchMeasurement measurement = {0};
        SecretTable table = {0};
        SecretPacket packet;
        SessionKeys keys;

        memcpy(keys.tek, tek.bytes, sizeof(keys.tek));
        memcpy(keys.tik, tik.bytes, sizeof(keys.tik));
        memcpy(measurement.mac, proof.bytes, sizeof(measurement.mac));
        json_array_foreach (json_object_get(vector, "secrets"), j, secret)
            add_secret(&table, secret);

        require(secret_packet_seal(&table, &keys, &measurement, iv.bytes, &packet, &error) == 0);
        assert_bytes(table.bytes, packet.size, bytes_of(vector, "plain_table"));
        assert_bytes(packet.header, sizeof(packet.header), bytes_of(vector, "header_base64"));
        assert_bytes(packet.payload, packet.size, bytes_of(vector, "payload_base64"));
    }
    assert_int_equal(i, 2);
}

static void test_products(_unused_ void **state) {
    assert_int_equal(product_from_cpuid(0x19, 0x0f), PRODUCT_MILAN);
    assert_int_equal(product_from_cpuid(0x19, 0x10), PRODUCT_GENOA);
    assert_int_equal(product_from_cpuid(0x19, 0xa0), PRODUCT_GENOA);
    assert_int_equal(product_from_cpuid(0x19, 0x21), PRODUCT_UNKNOWN);
    assert_int_equal(product_from_cpuid(0x1a, 0x11), PRODUCT_TURIN);
    assert_int_equal(product_from_cpuid(0x1a, 0x50), PRODUCT_VENICE);
    assert_int_equal(product_from_cpuid(0x1a, 0x58), PRODUCT_UNKNOWN);
}

static json_t *inputs_of(Variant variant) {
    _cleanup_(error_done) Error error = {0};
    LaunchPlan plan;

    launch_plan_init(&plan, variant);
    launch_plan_set_vcpu_type(&plan, "EPYC-Milan");
    plan.from_domain = plan.kernel_hashes = true;
    plan.kernel = "/vmlinuz";

    json_t *inputs = launch_inputs_new(&plan);
    require(inputs && launch_inputs_add_image(inputs, &plan, &(LaunchImage){0}, &error) == 0);
    return inputs;
}

/* Field report 15. */
static void test_changing_one_input_names_it(_unused_ void **state) {
    static const struct {
        const char *key, *name;
        bool counts_for_sev;
    } cases[] = {
        {"firmware_sha256", "the firmware differs", true},
        {"kernel_sha256", "the kernel differs", true},
        {"initrd_sha256", "the initrd differs", true},
        {"cmdline", "the command line differs", true},
        {"policy", "the policy differs", true},
        {"kernel_hashes", "the use of kernel hashes differs", true},
        {"vcpus", "the number of vCPUs differs", false},
        {"vcpu_signature", "the vCPU model differs", false},
        {"guest_features", "the guest features value differs", false},
        {"kvm_init", "the form of VMSA differs", false},
        {"kernel", NULL, false},    /* a path is no input */
        {"vcpu_type", NULL, false}, /* nor is a model's name */
    };

    for (Variant variant = VARIANT_SEV; variant <= VARIANT_SNP; variant++)
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
            _cleanup_json_ json_t *expected = inputs_of(variant), *launched = inputs_of(variant);
            _cleanup_(string_list_done) StringList differences = {0};
            bool counts = cases[i].name && (variant != VARIANT_SEV || cases[i].counts_for_sev);

            json_object_set_new(launched, cases[i].key, json_string("another"));
            launch_inputs_compare(expected, launched, &differences);
            require(differences.count == counts);
            assert_true(!counts || startswith(differences.items[0], cases[i].name));
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_flipping_any_signed_byte_fails),
        cmocka_unit_test(test_flipping_any_byte_of_a_certificate_fails),
        cmocka_unit_test(test_secret_packets),
        cmocka_unit_test(test_products),
        cmocka_unit_test(test_changing_one_input_names_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
