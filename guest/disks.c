/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/disks.h"

#include <fcntl.h>

#include "guest/grant.h"

#define ROOT_DISK "/dev/vda"
#define DATA_DISK "/dev/vdb"
#define SECTORS_PER_BLOCK (DISK_BLOCK_SIZE / SECTOR_SIZE)
/* A random IV, and the HMAC of the sector's number, its IV and its ciphertext. */
#define TAG_SIZE (AES_IV_SIZE + SHA256_SIZE)
#define BTRFS_SUPERBLOCK 65536
#define BTRFS_MAGIC_OFFSET 64
#define BTRFS_MAGIC "_BHRfS_M"

static int find_size(const char *disk, const char *role, uint64_t *ret_sectors, Error *error) {
    _cleanup_close_ int fd = open(disk, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

    if (size < 0)
        return fault(error, -errno, "the host has given the guest no %s disk", role);
    *ret_sectors = (uint64_t)size / DISK_BLOCK_SIZE * SECTORS_PER_BLOCK;
    return 0;
}

static bool read_block(const char *disk, off_t offset, uint8_t ret[static DISK_BLOCK_SIZE]) {
    _cleanup_close_ int fd = open(disk, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && pread(fd, ret, DISK_BLOCK_SIZE, offset) == DISK_BLOCK_SIZE;
}

/* The disk has the file system, then the verity superblock, which is not read, and then the tree of hashes.
 */
int disks_open_root(const DiskKey *key, Mapping *ret, Error *error) {
    Mapping plain = {"nsev-root-plain", "CRYPT-PLAIN-nsev-root", true, .target = "crypt"};
    ShortText parameter = kernel_parameter(ROOT_PARAMETER);
    char *rest = parameter.text;
    const char *hash = strsep(&rest, ","), *salt = strsep(&rest, ",");
    uint8_t root_key[XTS_KEY_SIZE];
    uint64_t blocks;

    if (!rest || !text_to_uint64(rest, 10, &blocks))
        return refuse(error, REFUSAL_INVALID, "the kernel's command line has no valid " ROOT_PARAMETER);

    int r = find_size(ROOT_DISK, "root", &plain.sectors, error);
    if (r != 0 || (r = disk_key_for_root(key, hash, root_key, error)) != 0)
        return r;
    TEXT_APPEND(plain.parameters, "aes-xts-plain64 %s 0 " ROOT_DISK " 0 2 sector_size:%d iv_large_sectors",
                HEX_OF(root_key), DISK_BLOCK_SIZE);
    explicit_bzero(root_key, sizeof(root_key));

    r = mapping_load(&plain, error);
    *ret = (Mapping){"nsev-root", NULL, true, "verity", .sectors = blocks * SECTORS_PER_BLOCK};
    TEXT_APPEND(ret->parameters, "1 %s %s %d %d %" PRIu64 " %" PRIu64 " sha256 %.64s %.64s", plain.node,
                plain.node, DISK_BLOCK_SIZE, DISK_BLOCK_SIZE, blocks, blocks + 1, hash, salt);
    return r != 0 ? r : mapping_load(ret, error);
}

static int load_tags(Mapping *tags, uint64_t sectors, Error *error) {
    tags->sectors = sectors;
    TEXT_APPEND(tags->parameters, DATA_DISK " 0 %d J 2 block_size:%d fix_padding", TAG_SIZE, DISK_BLOCK_SIZE);
    return mapping_load(tags, error);
}

/*
 * dm-integrity only stores the tags, and dm-crypt checks them. So its superblock and journal, which are the
 * host's to change, can make a read fail but not succeed. It formats a blank disk, and then says what fits.
 */
static int open_tags(bool may_format, Mapping *ret, Error *error) {
    uint8_t superblock[DISK_BLOCK_SIZE];
    char status[128] = "";

    *ret = (Mapping){"nsev-data-tags", .target = "integrity"};

    int r = find_size(DATA_DISK, "data", &ret->sectors, error);
    if (r == 0 && !may_format && read_block(DATA_DISK, 0, superblock) &&
        bytes_are_zero(superblock, SECTOR_SIZE))
        return refuse(error, REFUSAL_UNVERIFIED,
                      "the data disk is blank, so the host has wiped or replaced it");
    if (r == 0)
        r = load_tags(ret, SECTORS_PER_BLOCK, error);
    if (r == 0)
        r = mapping_read_status(ret, status, sizeof(status), error);
    return r != 0 ? r : load_tags(ret, strtoull(strchrnul(status, ' '), NULL, 10), error);
}

int disks_open_data(const DiskKey *key, bool may_format, Mapping *ret, Error *error) {
    uint8_t keys[XTS_KEY_SIZE + SHA256_SIZE];
    Mapping tags;

    int r = open_tags(may_format, &tags, error);
    if (r != 0 || (r = disk_key_for_data(key, keys, error)) != 0)
        return r;

    *ret = (Mapping){"nsev-data", "CRYPT-PLAIN-nsev-data", false, "crypt", .sectors = tags.sectors};
    TEXT_APPEND(ret->parameters,
                "capi:authenc(hmac(sha256),xts(aes))-random %s%s 0 %s 0 2 integrity:%d:aead sector_size:%d",
                hex_format(keys, XTS_KEY_SIZE).text, hex_format(keys + XTS_KEY_SIZE, SHA256_SIZE).text,
                tags.node, TAG_SIZE, DISK_BLOCK_SIZE);
    explicit_bzero(keys, sizeof(keys));
    return mapping_load(ret, error);
}

/* mkfs.btrfs writes this last. */
bool disks_has_file_system(const Mapping *data) {
    uint8_t block[DISK_BLOCK_SIZE];

    return read_block(data->node, BTRFS_SUPERBLOCK, block) &&
           memcmp(block + BTRFS_MAGIC_OFFSET, BTRFS_MAGIC, strlen(BTRFS_MAGIC)) == 0;
}
