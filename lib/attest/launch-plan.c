/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/launch-plan.h"

#include "lib/base/blob.h"
#include "lib/domain/additions.h"
#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"
#include "lib/domain/rendering.h"

void launch_plan_done(LaunchPlan *plan) {
    free(plan->firmware);
    free(plan->kernel);
    free(plan->initrd);
    free(plan->cmdline);
    string_list_done(&plan->assumptions);
    *plan = (LaunchPlan){0};
}

/* QEMU sets an ES guest up with KVM's legacy ioctl, whatever its manual says. SNP needs INIT2. */
void launch_plan_init(LaunchPlan *plan, Variant variant) {
    *plan = (LaunchPlan){.variant = variant, .vcpus = 1};
    if (variant == VARIANT_SNP)
        plan->form = (VmsaForm){.features = VMSA_FEATURE_SNP, .kvm_init = KVM_INIT_2};
}

int launch_plan_set(char **field, const char *value) {
    char *copy = value ? strdup(value) : NULL;

    if (!copy)
        return value ? -ENOMEM : 0;
    free(*field);
    *field = copy;
    return 0;
}

void launch_plan_set_vcpu_type(LaunchPlan *plan, const char *type) {
    TEXT_COPY(plan->vcpu_type, type);
    plan->vcpu_is_known = cpu_signature_parse(type, &plan->form.cpu_signature);
}

static Variant settled_variant(const Domain *domain) {
    const Variant candidates[] = {
        domain->request.variant,
        domain->owner_security.variant,
        domain->security.variant,
        domain->rendered_variant,
        domain->request.min_variant == VARIANT_SNP ? VARIANT_SNP : VARIANT_NONE,
    };

    for (size_t i = 0; i < ELEMENTSOF(candidates); i++)
        if (candidates[i] != VARIANT_NONE)
            return candidates[i];
    return VARIANT_NONE;
}

int domain_measured_variant(const char *source, const Domain *domain, Variant *ret, Error *error) {
    Variant owned = domain->owner_security.variant;

    *ret = settled_variant(domain);
    if (domain->request.mechanism == MECHANISM_PASSTHROUGH || domain->request.introspection ||
        qemu_arguments_choice(domain->root).mechanism == MECHANISM_PASSTHROUGH)
        return refuse(
            error, REFUSAL_UNFIT,
            "%s: a passthrough guest shares L1's key, and has no launch measurement of its own; ask for "
            "attestation=\"hardware\"",
            source);
    if (owned != VARIANT_NONE && owned != *ret)
        return refuse(error, REFUSAL_CONTRADICTORY,
                      "%s: %s is asked for, but <launchSecurity> sets up %s; change one of them", source,
                      variant_names[*ret], variant_names[owned]);
    return 0;
}

static void read_cpu(const Domain *domain, LaunchPlan *plan) {
    xmlNode *cpu = xml_find(domain->root, "cpu");
    const char *mode = xml_attribute(cpu, "mode"), *model = xml_text(xml_find(cpu, "model"));
    const char *current = xml_attribute(xml_find(domain->root, "vcpu"), "current");

    /* Only the vCPUs that are there at launch have a VMSA. */
    if (!current || !text_to_uint64(current, 10, &plan->vcpus))
        plan->vcpus = domain->size.vcpus;
    launch_plan_set_vcpu_type(plan, mode && !streq(mode, "custom") ? mode
                                    : model                        ? model
                                                                   : DEFAULT_CPU_MODEL);
}

/* libvirt has no XML for this, so only a hand-written QEMU argument can choose INIT2 for ES. */
static bool argument_asks_for_init2(const char *argument) {
    const char *value = strstr(argument, "legacy-vm-type");

    if (!value || !strstr(argument, "sev-guest"))
        return false;
    value += strlen("legacy-vm-type");
    return startswith(value + strspn(value, "=\": "), "off");
}

static void read_qemu_arguments(const Domain *domain, LaunchPlan *plan) {
    bool rendered = rendered_value(domain->guest_element, "qemu-arguments");

    FOREACH_QEMU_ARGUMENT (argument, domain->root) {
        if (argument_asks_for_init2(argument))
            plan->form.kvm_init = KVM_INIT_2;
        if (!rendered)
            string_list_say(&plan->assumptions,
                            "the domain's own QEMU arguments change no firmware, kernel or CPU");
    }
}

static int read_host_data(xmlNode *security, LaunchPlan *plan, Error *error) {
    xmlNode *field = launch_security_field(security, "hostData");
    _cleanup_blob_ Blob data = {0};

    int r = xml_text(field) ? blob_from_base64("<hostData>", xml_text(field), &data, error) : 0;
    if (r != 0 || !data.bytes)
        return r;
    if (data.size != sizeof(plan->host_data))
        return xml_complain(field, error, "<hostData> holds %zu bytes; give it %zu", data.size,
                            sizeof(plan->host_data));
    memcpy(plan->host_data, data.bytes, data.size);
    return 0;
}

static LaunchSecurity owners_security(const Domain *domain) {
    return domain->owner_security.variant != VARIANT_NONE ? domain->owner_security : domain->security;
}

/* From AMD's SNP firmware ABI. */
#define BLOCK_FAMILY 0x30
#define BLOCK_IMAGE 0x40
#define BLOCK_SVN 0x54
#define AUTH_ID_KEY 0x240
#define AUTH_AUTHOR_KEY 0x880
#define PUBLIC_KEY_SIZE 0x404

/* Leaves `ret` empty if the domain has no such field. */
static int read_field(const Domain *domain, xmlNode *security, const char *element, const char *property,
                      Blob *ret, Error *error) {
    const char *value = security ? xml_text(launch_security_field(security, element))
                                 : qemu_arguments_snp_property(domain->root, property);
    _cleanup_free_ char *text = value ? strndup(value, strcspn(value, ",")) : NULL;

    if (!text)
        return value ? -ENOMEM : 0;
    return blob_from_base64(security ? element : property, text, ret, error);
}

/* From <launchSecurity>, or else from the domain's own QEMU arguments. */
static int read_identity(const Domain *domain, LaunchPlan *plan, Error *error) {
    xmlNode *security = owners_security(domain).node;
    IdFields *id = &plan->id;
    _cleanup_blob_ Blob block = {0}, auth = {0};
    uint8_t page[LAUNCH_BLOB_SIZE_MAX] = {0};

    plan->needs_vlek = security
                           ? xml_attribute_is(security, "vcek", "no")
                           : qemu_property_is_on(qemu_arguments_snp_property(domain->root, "vcek-disabled"));

    int r = read_field(domain, security, "idBlock", "id-block", &block, error);
    keep_first(&r, read_field(domain, security, "idAuth", "id-auth", &auth, error));
    if (r != 0 || (block.size == 0 && auth.size == 0))
        return r;
    if (block.size != ID_BLOCK_SIZE || auth.size < AUTH_ID_KEY + PUBLIC_KEY_SIZE || auth.size > sizeof(page))
        return refuse(error, REFUSAL_INVALID,
                      "the domain's ID block has %zu bytes and its authentication %zu; give them %d and %zu",
                      block.size, auth.size, ID_BLOCK_SIZE, sizeof(page));

    uint64_t svn = read_le32(block.bytes + BLOCK_SVN);
    *id = (IdFields){true, true, true, true, .has_svn = true, .svn_min = svn, .svn_max = svn};
    memcpy(id->family, block.bytes + BLOCK_FAMILY, ID_SIZE);
    memcpy(id->image, block.bytes + BLOCK_IMAGE, ID_SIZE);
    memcpy(page, auth.bytes, auth.size);

    /* Unless the launch turns the author key on, its digest is reported as zeros. */
    if (security ? xml_attribute_is(security, "authorKey", "yes")
                 : qemu_property_is_on(qemu_arguments_snp_property(domain->root, "author-key-enabled")))
        r = sha384(page + AUTH_AUTHOR_KEY, PUBLIC_KEY_SIZE, id->author_key, error);
    return r != 0 ? r : sha384(page + AUTH_ID_KEY, PUBLIC_KEY_SIZE, id->id_key, error);
}

int launch_plan_from_rendered(const Domain *domain, Variant variant, LaunchPlan *ret, Error *error) {
    LaunchSecurity security = owners_security(domain);
    xmlNode *os = xml_find(domain->root, "os");

    if (security.variant != variant)
        security = launch_security_default(variant, security.kernel_hashes);

    launch_plan_init(ret, variant);
    ret->from_domain = true;
    ret->policy = security.policy;
    ret->kernel_hashes =
        domain_measures_kernel(domain) || (security.kernel_hashes && domain_boots_kernel(domain));
    read_cpu(domain, ret);
    read_qemu_arguments(domain, ret);
    ret->vmsa_pool = l1_request_vmsa_pool(&domain->l1, variant, ret->vcpus);
    if (!(ret->cmdline = l1_command_line(domain, &domain->l1)))
        return -ENOMEM;

    int r = launch_plan_set(&ret->firmware, xml_text(xml_find(os, "loader")));
    keep_first(&r, launch_plan_set(&ret->kernel, xml_text(xml_find(os, "kernel"))));
    keep_first(&r, launch_plan_set(&ret->initrd, xml_text(xml_find(os, "initrd"))));

    keep_first(&r, read_host_data(security.node, ret, error));
    return r;
}

/* Only rendering decides which firmware a domain gets, so render it to find out. */
static int find_firmware(const char *source, Domain *domain, const Target *target, LaunchPlan *plan,
                         Error *error) {
    _cleanup_(rendering_done) Rendering rendering = {0};
    _cleanup_(domain_freep) Domain *rendered = NULL;

    int r = target_hypervisor(target)->render(domain, target,
                                              (Choice){MECHANISM_VIRTUALIZATION, plan->variant}, &rendering);
    if (r == 0)
        r = domain_parse(source, rendering.xml, &rendered, error);
    return r != 0 ? r : launch_plan_set(&plan->firmware, xml_text(xml_find(rendered->root, "os/loader")));
}

/* These come after libvirt's own arguments, and so take their place. */
static int refuse_other_inputs(const char *source, const Domain *domain, Error *error) {
    static const char *const replacing[] = {"-bios", "-kernel", "-initrd", "-append", "-dtb", "-shim", NULL};

    FOREACH_QEMU_ARGUMENT (argument, domain->root) {
        const char *option = startswith(argument, "--") ? argument + 1 : argument;

        if (strstr(option, "igvm-cfg"))
            return refuse(error, REFUSAL_UNFIT,
                          "%s: an IGVM file is this domain's firmware, and nsev cannot measure one; get its "
                          "digest from the tools that made it, and verify with --measurement",
                          source);
        if (word_lookup(replacing, option) >= 0)
            return refuse(
                error, REFUSAL_UNFIT,
                "%s: the QEMU argument %s changes what is launched; use the element of <os> instead", source,
                option);
    }
    return 0;
}

int launch_plan_from_xml(const char *source, const char *xml, const RequestOptions *options, Variant fallback,
                         const Target *target, LaunchPlan *ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    Variant settled = VARIANT_NONE;

    int r = domain_parse_request(source, xml, options, &domain, error);
    if (r == 0)
        r = domain_measured_variant(source, domain, &settled, error);
    if (r == 0)
        r = refuse_other_inputs(source, domain, error);
    if (r == 0)
        r = launch_plan_from_rendered(domain, settled != VARIANT_NONE ? settled : fallback, ret, error);
    if (r == 0)
        r = read_identity(domain, ret, error);
    if (r != 0)
        return r;
    if (ret->kernel_hashes && xml_find(domain->root, "os/dtb"))
        return refuse(error, REFUSAL_UNFIT,
                      "%s: QEMU appends a <dtb> to the kernel, whose hash then changes; remove it", source);
    if (ret->kernel_hashes && xml_find(domain->root, "os/shim"))
        return refuse(error, REFUSAL_UNFIT, "%s: QEMU never measures a <shim>; remove it", source);
    if (settled == VARIANT_NONE)
        string_list_say(&ret->assumptions, "the host chooses %s, as the domain names no variant",
                        variant_names[fallback]);
    if (domain_rendered_for(domain, target->host.backend->rehearsal))
        string_list_say(
            &ret->assumptions,
            "the guest runs on a real host; this XML is a rehearsal's, where nothing is measured");
    return ret->firmware ? 0 : find_firmware(source, domain, target, ret, error);
}
