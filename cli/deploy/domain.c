/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/domain.h"

#include "cli/deploy/remembered.h"
#include "cli/deploy/ssh.h"
#include "lib/attest/launch-plan.h"
#include "lib/base/guest-channel.h"
#include "lib/base/paths.h"

#define MEMORY_MIN_MIB 256
#define DISK_MIN_MIB 128
#define SIZE_MAX_MIB (16 * MIB)
#define ASIDS_MAX 4095

/* The measurement covers only the CPU's model number, so libvirt need not check its features. */
static const char skeleton[] =
    "<domain type='kvm'>\n"
    "  <name/>\n"
    "  <uuid/>\n"
    "  <metadata/>\n"
    "  <memory unit='MiB'/>\n"
    "  <vcpu/>\n"
    "  <cpu mode='custom' check='none'><model/></cpu>\n"
    "  <os>\n"
    "    <type arch='x86_64' machine='q35'>hvm</type>\n"
    "    <loader type='rom' readonly='yes'/>\n"
    "    <kernel/>\n"
    "    <initrd/>\n"
    "    <cmdline/>\n"
    "  </os>\n"
    "  <features><acpi/></features>\n"
    "  <clock offset='utc'><timer name='hpet' present='no'/></clock>\n"
    "  <devices>\n"
    "    <disk type='file'><source/><target dev='vda' bus='virtio'/><readonly/></disk>\n"
    "    <disk type='file'><source/><target dev='vdb' bus='virtio'/></disk>\n"
    "    <interface type='network'>\n"
    "      <source/><mac/><model type='virtio'/><rom enabled='no'/>\n"
    "    </interface>\n"
    "    <channel type='unix'><target type='virtio' name='" CHANNEL_NAME "'/></channel>\n"
    "    <controller type='usb' model='none'/>\n"
    "  </devices>\n"
    "</domain>\n";

static int check_combination(const Image *image, const Shape *shape, Error *error) {
    const Option *of_l1 = options_first_given(OPTION_LIST(&asids_option, &window_option));

    if (shape->l1 != member_is_true(image->manifest, "l1"))
        return refuse(error, REFUSAL_INVALID, "the image was built %s --as-l1; deploy it in the same way",
                      shape->l1 ? "without" : "with");
    if (of_l1 && !shape->l1)
        return refuse(error, REFUSAL_INVALID, "--%s is only for --as-l1; leave it out", of_l1->name);
    if (shape->l1 && shape->passthrough)
        return refuse(error, REFUSAL_CONTRADICTORY, "an L1 has a key of its own; leave --mechanism out");
    if (shape->passthrough && !trusted_l1_option.value)
        return refuse(
            error, REFUSAL_INVALID,
            "a passthrough guest is attested on L1's word, and any SNP guest could pose as L1; get its "
            "measurement from the provider, and give it as --l1-measurement");
    if (!shape->passthrough && trusted_l1_option.value)
        return refuse(error, REFUSAL_INVALID,
                      "--l1-measurement is only for --mechanism passthrough; leave it out, or --forget it");
    return 0;
}

int shape_from_options(const Image *image, Shape *ret, Error *error) {
    *ret = (Shape){.l1 = as_l1_option.value,
                   .memory_mib = as_l1_option.value ? 8192 : 2048,
                   .vcpus = DEFAULT_VCPUS,
                   .disk_mib = 10240,
                   .asids = 8};

    int r = remembered_mechanism(&ret->passthrough, error);
    keep_first(&r, option_get_mib(&memory_option, MEMORY_MIN_MIB, SIZE_MAX_MIB, &ret->memory_mib, error));
    keep_first(&r, option_get_mib(&disk_option, DISK_MIN_MIB, SIZE_MAX_MIB, &ret->disk_mib, error));
    keep_first(&r, option_get_mib(&window_option, 0, SIZE_MAX_MIB, &ret->window_mib, error));
    keep_first(&r, option_get_number(&vcpus_option, 1, LAUNCH_VCPUS_MAX, &ret->vcpus, error));
    keep_first(&r, option_get_number(&asids_option, 0, ASIDS_MAX, &ret->asids, error));
    return r != 0 ? r : check_combination(image, ret, error);
}

/* In the form of Confidential Containers' initdata. */
static int describe_settings(const Deployment *deployment, char **ret, Error *error) {
    _cleanup_disk_key_ DiskKey key = {0};
    _cleanup_free_ char *logins = NULL;
    HexText commitment;

    int r = deployment_read_key(deployment, &key, error);
    if (r == 0)
        r = disk_key_commitment(&key, &commitment, error);
    if (r != 0 || (r = ssh_read_public_keys(deployment, &ssh_key_option.values, &logins, error)) != 0)
        return r;

    _cleanup_json_ json_t *initdata = json_pack(
        "{s:s, s:s, s:{s:s, s:s, s:s}}", "version", "0.1.0", "algorithm", "sha256", "data", "hostname",
        deployment->name, "authorized_keys", logins, "disk_key_commitment", commitment.text);
    *ret = json_dumps(initdata, JSON_COMPACT | JSON_ENSURE_ASCII);
    return *ret ? 0 : -ENOMEM;
}

static void set_number(xmlNode *node, const char *attribute, uint64_t number) {
    ShortText text = short_text("%" PRIu64, number);

    if (attribute)
        xml_set_attribute(node, attribute, text.text);
    else
        xml_set_text(node, text.text);
}

static void add_request(xmlNode *root, const Shape *shape, const char *host_data) {
    xmlNode *request = xml_add_foreign(xml_find(root, "metadata"), NSEV_NAMESPACE, "nsev", "guest");

    if (owner_option.value)
        xml_set_attribute(request, "tenant", owner_option.value);
    xml_set_attribute(request, "variant", variant_names[VARIANT_SNP]);
    xml_set_attribute(request, "attestation", shape->passthrough ? "software" : "hardware");
    if (shape->passthrough) {
        xml_set_attribute(request, "l1", "trusted");
        xml_set_attribute(request, "mechanism", mechanism_names[MECHANISM_PASSTHROUGH]);
        return;
    }

    xmlNode *security = xml_add(root, NULL, "launchSecurity", NULL);
    xml_set_attribute(security, "type", variant_names[VARIANT_SNP]);
    xml_set_attribute(security, "kernelHashes", "yes");
    xml_add(security, NULL, "hostData", host_data);

    xmlNode *nested = shape->l1 && request ? xml_add(request, request->ns, "nested", NULL) : NULL;
    set_number(nested, "asids", shape->asids);
    if (nested && shape->window_mib > 0)
        set_number(xml_add(nested, nested->ns, "window", NULL), "size-mib", shape->window_mib);
}

static int set_files(xmlNode *root, json_t *files, const char *prefix) {
    const char *const parts[] = {"firmware", "kernel", "initrd", "root", "data"};
    xmlNode *const nodes[] = {xml_find(root, "os/loader"), xml_find(root, "os/kernel"),
                              xml_find(root, "os/initrd"), xml_find(root, "devices/disk/source"),
                              xml_find_second(root, "devices/disk/source")};

    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        _cleanup_free_ char *path = text_format("%s%s", prefix, member_text(files, parts[i]));

        if (!path)
            return -ENOMEM;
        if (xml_is(nodes[i], "source"))
            xml_set_attribute(nodes[i], "file", path);
        else
            xml_set_text(nodes[i], path);
    }
    return 0;
}

static void set_machine(xmlNode *root, const Deployment *deployment, const Image *image, const Shape *shape) {
    const char *uuid = member_text(deployment->record, "uuid");

    xml_set_text(xml_find(root, "name"), deployment->name);
    xml_set_text(xml_find(root, "uuid"), uuid);
    set_number(xml_find(root, "memory"), NULL, shape->memory_mib);
    set_number(xml_find(root, "vcpu"), NULL, shape->vcpus);
    xml_set_text(xml_find(root, "cpu/model"), option_or(&cpu_option, DEFAULT_GUEST_CPU));
    xml_set_attribute(xml_find(root, "devices/interface/source"), "network",
                      option_or(&network_option, "default"));
    /* So that the guest keeps its address with a new image. */
    xml_set_attribute(xml_find(root, "devices/interface/mac"), "address",
                      short_text("52:54:%.2s:%.2s:%.2s:%.2s", uuid, uuid + 2, uuid + 4, uuid + 6).text);
    if (member_is_true(image->manifest, "console"))
        xml_set_attribute(xml_add(xml_find(root, "devices"), NULL, "serial", NULL), "type", "pty");
}

int domain_describe(Deployment *deployment, const Image *image, const Shape *shape, const char *prefix,
                    Error *error) {
    _cleanup_free_ char *initdata = NULL, *xml = NULL;
    _cleanup_(xmlFreeDocp) xmlDoc *document = NULL;
    uint8_t digest[SHA256_SIZE];

    int r = describe_settings(deployment, &initdata, error);
    if (r == 0)
        r = sha256(initdata, strlen(initdata), digest, error);
    if (r != 0 || (r = xml_parse("the domain", skeleton, &document, error)) != 0)
        return r;

    /* A passthrough guest has no host data. An L1's is on its command line too, so that its measurement is
     * its own. */
    bool as_parameter = shape->passthrough || shape->l1;
    _cleanup_free_ char *host_data = base64_format(digest, sizeof(digest));
    _cleanup_free_ char *cmdline =
        text_format("%s%s%s", member_text(image->manifest, "cmdline"),
                    as_parameter ? " " INITDATA_PARAMETER : "", as_parameter ? HEX_OF(digest) : "");
    if (!host_data || !cmdline)
        return -ENOMEM;

    xmlNode *root = xmlDocGetRootElement(document);
    set_machine(root, deployment, image, shape);
    xml_set_text(xml_find(root, "os/cmdline"), cmdline);
    add_request(root, shape, host_data);
    r = set_files(root, json_object_get(deployment->record, "files"), prefix);
    /* That firmware goes with L1's QEMU, so L1 gives its own, which has to be the same as ours. */
    if (shape->passthrough)
        xml_remove(xml_find(root, "os/loader"));
    if (r == 0)
        r = xml_format(document, &xml);
    keep_first(&r, deployment_set(deployment, "initdata", json_string(initdata)));
    return r != 0 ? r : deployment_set(deployment, "xml", json_string(xml));
}
