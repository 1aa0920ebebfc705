/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/digest.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/input.h"

#define HASH_ENTRY_SIZE (GUID_SIZE + 2 + SHA256_SIZE)
#define HASH_TABLE_LENGTH (GUID_SIZE + 2 + 3 * HASH_ENTRY_SIZE)

/* QEMU tells a kernel's kind by this much of it. */
#define KERNEL_HEAD_SIZE 8192
#define BZIMAGE_MAGIC_OFFSET 0x202
#define MULTIBOOT_MAGIC UINT32_C(0x1badb002)
#define MULTIBOOT_HEADER_SIZE 48

#define FIRMWARE_END (UINT64_C(1) << 32)
#define VMSA_ADDRESS UINT64_C(0xfffffffff000)

void launch_image_done(LaunchImage *image) {
    if (image->firmware_is_mapped)
        munmap(image->firmware.bytes, image->firmware.size);
    else
        blob_done(&image->firmware);
    *image = (LaunchImage){0};
}

static int check_vcpus(const LaunchPlan *plan, Error *error) {
    const char *type = plan->vcpu_type;
    bool snp = plan->variant == VARIANT_SNP;

    if (plan->vcpus < 1 || plan->vcpus > LAUNCH_VCPUS_MAX)
        return refuse(error, REFUSAL_INVALID, "%" PRIu64 " vCPUs cannot be launched; give 1 to %d",
                      plan->vcpus, LAUNCH_VCPUS_MAX);
    if (words_contain(WORDS("host-passthrough", "host-model", "host"), type) || startswith(type, "max"))
        return refuse(
            error, REFUSAL_UNFIT,
            "the vCPU's model is measured, and with \"%s\" it depends on the host; name one in the domain, as "
            "in <cpu mode='custom'><model>EPYC-Milan</model></cpu>, or give --vcpu-type: %s",
            type,
            streq(type, "host-model") ? "the <model> that 'virsh dumpxml' shows while the guest runs"
                                      : "the host's FAMILY,MODEL,STEPPING, as lscpu shows them");
    if (!plan->vcpu_is_known)
        return refuse(error, REFUSAL_INVALID,
                      "unknown vCPU model \"%s\"; %s (--vcpu-type also takes FAMILY,MODEL,STEPPING)", type,
                      word_hint(cpu_model_names, type).text);
    if (snp && plan->form.kvm_init != KVM_INIT_2)
        return refuse(error, REFUSAL_INVALID, "SNP guests always use init2; leave --kvm-init out");
    if (snp != ((plan->form.features & VMSA_FEATURE_SNP) != 0))
        return refuse(error, REFUSAL_INVALID,
                      "bit 0 of the guest features means SNP; for %s, give 0x%" PRIx64,
                      variant_names[plan->variant], plan->form.features ^ VMSA_FEATURE_SNP);
    return 0;
}

static bool has_magic(const Blob *file, const char *magic) {
    return file->size >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
}

int launch_image_check(const LaunchPlan *plan, const LaunchImage *image, Error *error) {
    const char *source = input_name(plan->firmware);
    const FirmwareTable *table = &image->table;

    if (has_magic(&image->firmware, "QFI\xfb"))
        return refuse(error, REFUSAL_INVALID,
                      "%s: this is a qcow2 file, and only its contents are measured; take those out with "
                      "'qemu-img convert -O raw', and give them with --firmware",
                      source);
    if (has_magic(&image->firmware, "IGVM"))
        return refuse(error, REFUSAL_INVALID,
                      "%s: nsev cannot measure an IGVM file; get its digest from the tools that made it, and "
                      "verify with --measurement",
                      source);
    if (image->firmware.size == 0 || image->firmware.size % GUEST_PAGE_SIZE != 0)
        return refuse(
            error, REFUSAL_INVALID,
            "%s: %zu bytes are not whole pages, so it is truncated or not firmware; give an OVMF image",
            source, image->firmware.size);
    if (!firmware_has_table_for(table, plan->variant))
        return refuse(error, REFUSAL_INVALID,
                      "%s: this firmware has no table for %s; give an OVMF image that supports it", source,
                      variant_names[plan->variant]);
    if (plan->kernel_hashes && !firmware_has_room_for_hashes(table, plan->variant))
        return refuse(
            error, REFUSAL_INVALID,
            "%s: this firmware has no room for kernel hashes under %s; give OVMF's AmdSev build, or leave the "
            "kernel unmeasured",
            source, variant_names[plan->variant]);
    return 0;
}

/* QEMU loads these two kinds in other ways, which add no hashes to the launch whatever it was asked. */
static const char *unhashed_kind(const uint8_t head[static KERNEL_HEAD_SIZE]) {
    if (memcmp(head + BZIMAGE_MAGIC_OFFSET, "HdrS", 4) == 0)
        return NULL;
    for (const uint8_t *at = head; at < head + KERNEL_HEAD_SIZE - MULTIBOOT_HEADER_SIZE; at += 4)
        if (read_le32(at) == MULTIBOOT_MAGIC && MULTIBOOT_MAGIC + read_le32(at + 4) + read_le32(at + 8) == 0)
            return "a Multiboot";
    return memcmp(head, ELFMAG, SELFMAG) == 0 ? "an ELF" : NULL;
}

static int hash_kernel(const LaunchPlan *plan, KernelHashes *ret, Error *error) {
    const char *cmdline = plan->cmdline ? plan->cmdline : "";
    uint8_t head[KERNEL_HEAD_SIZE] = {0};

    int r = sha256(cmdline, strlen(cmdline) + 1, ret->cmdline, error);
    keep_first(&r, sha256_file(plan->kernel, ret->kernel, head, sizeof(head), error));
    keep_first(&r, plan->initrd ? sha256_file(plan->initrd, ret->initrd, NULL, 0, error)
                                : sha256("", 0, ret->initrd, error));

    const char *kind = unhashed_kind(head);
    if (r == 0 && kind)
        return refuse(error, REFUSAL_UNFIT, "%s: QEMU never measures %s kernel; boot a bzImage",
                      input_name(plan->kernel), kind);
    return r;
}

/* Copying an image takes half as long as hashing it, so a file is mapped where it can be. */
static int load_firmware(const char *path, LaunchImage *image, Error *error) {
    struct stat status;
    bool mappable = !streq(path, "-") && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                    (uint64_t)status.st_size <= FIRMWARE_SIZE_MAX;
    _cleanup_close_ int fd = mappable ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *bytes = fd < 0 ? MAP_FAILED
                         : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);

    if (bytes == MAP_FAILED)
        return blob_read_raw(path, FIRMWARE_SIZE_MAX, &image->firmware, error);
    image->firmware = (Blob){bytes, (size_t)status.st_size};
    image->firmware_is_mapped = true;
    return 0;
}

int launch_image_load(const LaunchPlan *plan, LaunchImage *ret, Error *error) {
    if (!plan->firmware)
        return refuse(
            error, REFUSAL_UNFIT,
            "the domain leaves its firmware for libvirt to choose; name it in <loader>, or give --firmware");

    if (plan->vmsa_pool > 0 && plan->variant != VARIANT_ES)
        return refuse(error, REFUSAL_INVALID,
                      "only an SEV-ES L1 has a pool of VMSAs, and this launch is %s; leave --vmsa-pool out",
                      variant_names[plan->variant]);

    int r = plan->variant == VARIANT_SEV ? 0 : check_vcpus(plan, error);
    if (r == 0)
        r = load_firmware(plan->firmware, ret, error);
    if (r == 0)
        r = firmware_table_parse(input_name(plan->firmware), &ret->firmware, &ret->table, error);
    if (r == 0)
        r = launch_image_check(plan, ret, error);
    if (r == 0 && plan->kernel_hashes)
        r = hash_kernel(plan, &ret->hashes, error);
    return r;
}

static uint8_t *write_entry(uint8_t *at, const char *guid, size_t length, const uint8_t *hash) {
    at = write_le(mempcpy(at, guid_uefi(guid).bytes, GUID_SIZE), 2, length);
    return hash ? mempcpy(at, hash, SHA256_SIZE) : at;
}

/* The firmware refuses a kernel that does not match this table. The padding is left as it is. */
static void write_hash_table(uint8_t *at, const KernelHashes *hashes) {
    at = write_entry(at, "9438d606-4f22-4cc9-b479-a793d411fd21", HASH_TABLE_LENGTH, NULL);
    at = write_entry(at, "97d02dd8-bd20-4c94-aa78-e7714d36ab2a", HASH_ENTRY_SIZE, hashes->cmdline);
    at = write_entry(at, "44baf731-3a2f-4bd7-9af1-41e29169781d", HASH_ENTRY_SIZE, hashes->initrd);
    write_entry(at, "4de79437-abd2-427f-b835-d5b172d2045b", HASH_ENTRY_SIZE, hashes->kernel);
}

static void build_vmsa(const LaunchPlan *plan, const LaunchImage *image, uint64_t vcpu, uint8_t *page) {
    vmsa_build(&plan->form, vcpu == 0 ? BOOT_CPU_ADDRESS : image->table.ap_reset_address, page);
}

/* SEV and ES hash everything as one stream. */
static bool digest_stream(const LaunchPlan *plan, const LaunchImage *image, EVP_MD_CTX *context,
                          uint8_t *ret) {
    uint8_t page[GUEST_PAGE_SIZE] = {0};

    bool ok = EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
              EVP_DigestUpdate(context, image->firmware.bytes, image->firmware.size);
    if (ok && plan->kernel_hashes) {
        write_hash_table(page, &image->hashes);
        ok = EVP_DigestUpdate(context, page, HASH_TABLE_SIZE);
    }
    for (uint64_t vcpu = 0; ok && plan->variant == VARIANT_ES && vcpu < plan->vcpus; vcpu++) {
        build_vmsa(plan, image, vcpu, page);
        ok = EVP_DigestUpdate(context, page, sizeof(page));
    }
    memset(page, 0, sizeof(page));
    for (uint64_t i = 0; ok && i < plan->vmsa_pool; i++)
        ok = EVP_DigestUpdate(context, page, sizeof(page));
    return ok && EVP_DigestFinal_ex(context, ret, NULL);
}

typedef enum PageType {
    PAGE_NORMAL = 1,
    PAGE_VMSA,
    PAGE_ZERO,
    PAGE_UNMEASURED,
    PAGE_SECRETS,
    PAGE_CPUID,
} PageType;

/* SNP hashes this once for each page, and the result is the next one's `digest`. */
typedef struct PageInfo {
    uint8_t digest[SHA384_SIZE];
    uint8_t contents[SHA384_SIZE];
    uint8_t length[2];
    uint8_t type;
    uint8_t permissions[5];
    uint8_t address[8];
} PageInfo;

typedef struct PageChain {
    EVP_MD_CTX *context;
    EVP_MD *sha384;
    PageInfo info;
    bool ok;
} PageChain;

static void chain_hash(PageChain *chain, const void *bytes, size_t size, uint8_t *ret) {
    chain->ok = chain->ok && EVP_DigestInit_ex(chain->context, chain->sha384, NULL) &&
                EVP_DigestUpdate(chain->context, bytes, size) &&
                EVP_DigestFinal_ex(chain->context, ret, NULL);
}

/* For the pages that follow. NULL stands for those whose contents are not hashed. */
static void chain_set_contents(PageChain *chain, const uint8_t *page) {
    if (page)
        chain_hash(chain, page, GUEST_PAGE_SIZE, chain->info.contents);
    else
        memset(chain->info.contents, 0, SHA384_SIZE);
}

static void chain_add(PageChain *chain, PageType type, uint64_t address) {
    write_le(chain->info.length, sizeof(chain->info.length), sizeof(PageInfo));
    write_le(chain->info.address, sizeof(chain->info.address), address);
    chain->info.type = (uint8_t)type;
    chain_hash(chain, &chain->info, sizeof(PageInfo), chain->info.digest);
}

static void chain_add_firmware(PageChain *chain, const Blob *firmware) {
    for (size_t offset = 0; offset < firmware->size; offset += GUEST_PAGE_SIZE) {
        const uint8_t *page = firmware->bytes + offset;

        /* Much of an image is padding, which need be hashed only once. */
        if (offset == 0 || memcmp(page, page - GUEST_PAGE_SIZE, GUEST_PAGE_SIZE) != 0)
            chain_set_contents(chain, page);
        chain_add(chain, PAGE_NORMAL, FIRMWARE_END - firmware->size + offset);
    }
}

/* As in QEMU, a section of any other type is zero pages. */
static PageType section_page_type(const LaunchPlan *plan, const FirmwareSection *section) {
    if (section->type == SECTION_KERNEL_HASHES && plan->kernel_hashes)
        return PAGE_NORMAL;
    return section->type == SECTION_SECRETS ? PAGE_SECRETS
           : section->type == SECTION_CPUID ? PAGE_CPUID
                                            : PAGE_ZERO;
}

static void chain_add_section(PageChain *chain, const LaunchPlan *plan, const LaunchImage *image,
                              const FirmwareSection *section) {
    PageType type = section_page_type(plan, section);

    chain_set_contents(chain, NULL);
    for (uint64_t offset = 0; offset < section->area.size; offset += GUEST_PAGE_SIZE) {
        if (type == PAGE_NORMAL) {
            uint8_t page[GUEST_PAGE_SIZE] = {0};

            if (offset == 0)
                write_hash_table(page + image->table.kernel_hashes.address % GUEST_PAGE_SIZE, &image->hashes);
            chain_set_contents(chain, page);
        }
        chain_add(chain, type, section->area.address + offset);
    }
}

static bool digest_pages(const LaunchPlan *plan, const LaunchImage *image, EVP_MD_CTX *context,
                         uint8_t *ret) {
    /* Fetched once, as otherwise OpenSSL would look it up for every page. */
    _cleanup_(EVP_MD_freep) EVP_MD *algorithm = EVP_MD_fetch(NULL, "SHA384", NULL);
    PageChain chain = {.context = context, .sha384 = algorithm, .ok = algorithm != NULL};
    uint8_t page[GUEST_PAGE_SIZE];

    chain_add_firmware(&chain, &image->firmware);
    for (size_t i = 0; i < image->table.n_sections; i++)
        chain_add_section(&chain, plan, image, &image->table.sections[i]);
    for (uint64_t vcpu = 0; vcpu < plan->vcpus; vcpu++) {
        /* All but the first are alike. */
        if (vcpu < 2) {
            build_vmsa(plan, image, vcpu, page);
            chain_set_contents(&chain, page);
        }
        chain_add(&chain, PAGE_VMSA, VMSA_ADDRESS);
    }
    memcpy(ret, chain.info.digest, SHA384_SIZE);
    return chain.ok;
}

int launch_digest(const LaunchPlan *plan, const LaunchImage *image, Digest *ret, Error *error) {
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

    *ret = (Digest){.size = digest_size(plan->variant)};
    if (!context ||
        !(plan->variant == VARIANT_SNP ? digest_pages : digest_stream)(plan, image, context, ret->bytes))
        return crypto_fault(error, "hash");
    return 0;
}
