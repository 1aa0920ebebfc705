/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/firmware.h"

#include "lib/base/bytes.h"

/* OVMF's table is read backwards from here. It ends with a length and a GUID, and so does each entry. */
#define BYTES_AFTER_TABLE 32
#define TRAILER_SIZE (2 + GUID_SIZE)

#define METADATA_HEADER_SIZE 16
#define METADATA_SECTION_SIZE 12
/* OVMF's sections come to a few MiB. The limit bounds the time that a hostile image can take. */
#define SECTION_BYTES_MAX (256 * MIB)

#define TABLE_GUID guid_uefi("96b582de-1fb2-45f7-baea-a366c55a082d")
#define AP_RESET_GUID guid_uefi("00f771de-1a7e-4fcb-890e-68c77e2fb44e")
#define KERNEL_HASHES_GUID guid_uefi("7255371f-3a3b-4b04-927b-1da6efa8d454")
#define SECRET_GUID guid_uefi("4c2eb361-7d9b-4cc3-8081-127c90d3d294")
#define METADATA_GUID guid_uefi("dc886566-984a-4798-a75e-5585a7bf67cc")

static int refuse_damage(const char *source, const char *cause, Error *error) {
    return refuse(error, REFUSAL_INVALID, "%s: the firmware is damaged: %s; copy it again", source, cause);
}

/* The data of the entry that ends at `end`, if it lies wholly after `start`. */
static const uint8_t *entry_data(const uint8_t *start, const uint8_t *end) {
    size_t length = end - start < TRAILER_SIZE ? 0 : read_le(end - TRAILER_SIZE, 2);

    return length < TRAILER_SIZE || length > (size_t)(end - start) ? NULL : end - length;
}

static bool entries_fit(const uint8_t *start, const uint8_t *end) {
    while (end && end > start)
        end = entry_data(start, end);
    return end;
}

/* The entry's first two words, or zeros. As in QEMU, the one nearest to the end counts. */
static FirmwareArea find_words(const uint8_t *start, const uint8_t *end, Guid guid) {
    uint8_t words[8] = {0};

    for (const uint8_t *data; (data = entry_data(start, end)); end = data)
        if (guid_is_at(guid, end - GUID_SIZE)) {
            memcpy(words, data, MIN_OF(sizeof(words), (size_t)(end - TRAILER_SIZE - data)));
            break;
        }
    return (FirmwareArea){read_le32(words), read_le32(words + 4)};
}

static int read_sections(const char *source, const Blob *image, size_t from_end, FirmwareTable *table,
                         Error *error) {
    if (from_end > image->size || from_end < METADATA_HEADER_SIZE)
        return refuse_damage(source, "its SNP metadata lies outside the image", error);

    const uint8_t *header = image->bytes + image->size - from_end;
    size_t count = read_le32(header + 12);
    uint64_t total = 0;

    if (memcmp(header, "ASEV", 4) != 0)
        return refuse_damage(source, "its SNP metadata has no signature", error);
    if (read_le32(header + 8) != 1)
        return refuse(error, REFUSAL_INVALID,
                      "%s: its SNP metadata has version %u, and only 1 is known; upgrade nsev", source,
                      read_le32(header + 8));
    if (count > FIRMWARE_SECTIONS_MAX || METADATA_HEADER_SIZE + count * METADATA_SECTION_SIZE > from_end)
        return refuse_damage(source, "its SNP metadata lists too many sections", error);

    for (size_t i = 0; i < count; i++) {
        const uint8_t *at = header + METADATA_HEADER_SIZE + i * METADATA_SECTION_SIZE;
        FirmwareArea area = {read_le32(at), read_le32(at + 4)};

        if (area.address % GUEST_PAGE_SIZE != 0 || area.size % GUEST_PAGE_SIZE != 0)
            return refuse_damage(source, "an SNP section is not whole pages", error);
        if ((total += area.size) > SECTION_BYTES_MAX)
            return refuse_damage(source, "its SNP sections are too large", error);
        table->sections[table->n_sections++] = (FirmwareSection){area, read_le32(at + 8)};
    }
    return 0;
}

int firmware_table_parse(const char *source, const Blob *image, FirmwareTable *ret, Error *error) {
    *ret = (FirmwareTable){0};
    if (image->size < BYTES_AFTER_TABLE + TRAILER_SIZE)
        return 0;

    const uint8_t *end = image->bytes + image->size - BYTES_AFTER_TABLE;
    if (!guid_is_at(TABLE_GUID, end - GUID_SIZE))
        return 0;

    const uint8_t *start = entry_data(image->bytes, end);
    end -= TRAILER_SIZE;
    if (!start || !entries_fit(start, end))
        return refuse_damage(source, "the lengths in its table do not add up", error);

    ret->ap_reset_address = find_words(start, end, AP_RESET_GUID).address;
    ret->kernel_hashes = find_words(start, end, KERNEL_HASHES_GUID);
    ret->secret = find_words(start, end, SECRET_GUID);

    size_t from_end = find_words(start, end, METADATA_GUID).address;
    return from_end > 0 ? read_sections(source, image, from_end, ret, error) : 0;
}

bool firmware_has_table_for(const FirmwareTable *table, Variant variant) {
    return variant == VARIANT_SEV ||
           (table->ap_reset_address != 0 && (variant != VARIANT_SNP || table->n_sections > 0));
}

bool firmware_has_room_for_hashes(const FirmwareTable *table, Variant variant) {
    if (table->kernel_hashes.address == 0 || table->kernel_hashes.size < HASH_TABLE_SIZE)
        return false;
    if (variant != VARIANT_SNP)
        return true;
    for (size_t i = 0; i < table->n_sections; i++)
        if (table->sections[i].type == SECTION_KERNEL_HASHES && table->sections[i].area.size > 0)
            return table->kernel_hashes.address % GUEST_PAGE_SIZE + HASH_TABLE_SIZE <= GUEST_PAGE_SIZE;
    return false;
}
