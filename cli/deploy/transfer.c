/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/transfer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/common/client.h"
#include "cli/common/output.h"
#include "cli/deploy/remembered.h"
#include "lib/base/file.h"
#include "lib/base/input.h"
#include "lib/domain/tenant-directory.h"

#define DATA_DISK "data" DISK_SUFFIX
/* With the call around it, this fits in what nsevd lets one user have in progress. */
#define CHUNK_SIZE (MIB / 2)
#define TAG_LENGTH 16

static const char *const measured_parts[] = {"firmware", "kernel", "initrd", NULL};

ShortText transfer_prefix(const Deployment *deployment) {
    return short_text("%s.%.8s.", deployment->name, member_text(deployment->record, "uuid"));
}

static ShortText remote_name(const Deployment *deployment, const char *file) {
    return short_text("%s%s", transfer_prefix(deployment).text, file);
}

static const char *tenant(void) {
    return option_or(&owner_option, "");
}

int transfer_list(json_t **ret, Error *error) {
    return client_call(CALL_QUERY, "ListFiles", ret, error, "s", tenant());
}

int transfer_choose_files(Deployment *deployment, const Image *image, const Shape *shape, Error *error) {
    _cleanup_json_ json_t *files = json_pack(
        "{s:s, s:s}", "data", DATA_DISK, "root",
        short_text("root-%.*s" DISK_SUFFIX, TAG_LENGTH, member_text(image->manifest, "root_hash")).text);

    for (const char *const *part = measured_parts; *part; part++) {
        Path source =
            path_in(&image->directory,
                    shape->passthrough && streq(*part, "firmware") ? "passthrough-firmware" : *part);
        uint8_t hash[SHA256_SIZE];

        int r = sha256_file(source.text, hash, NULL, 0, error);
        if (r != 0)
            return r;

        ShortText name =
            short_text("%s-%.*s%s", *part, TAG_LENGTH, HEX_OF(hash), streq(*part, "firmware") ? ".fd" : "");
        if (link(source.text, path_in(&deployment->directory, name.text).text) < 0 && errno != EEXIST)
            return fault(error, -errno, "cannot link %s into %s", source.text, deployment->directory.text);
        json_build_member(&files, *part, json_string(name.text));
    }
    return deployment_set(deployment, "files", TAKE_PTR(files));
}

static json_t *find_complete(json_t *listing, const char *name) {
    json_t *file = member_find(listing, "files", "name", name);

    return member_is_true(file, "complete") ? file : NULL;
}

bool transfer_has_disk(const Deployment *deployment, json_t *listing) {
    return find_complete(listing, remote_name(deployment, DATA_DISK).text);
}

int transfer_check_disk(const Deployment *deployment, const Shape *shape, json_t *listing, Error *error) {
    json_t *disk = find_complete(listing, remote_name(deployment, DATA_DISK).text);

    if (!member_is_true(deployment->record, "released"))
        return 0;
    if (!disk)
        return refuse(
            error, REFUSAL_NOT_FOUND,
            "this host does not have the guest's data disk; have it restored, or give the data up with "
            "'nsevctl undeploy %s --delete-data'",
            deployment->name);
    if (member_number(disk, "size") != shape->disk_mib * MIB)
        return refuse(error, REFUSAL_CONFLICT, "the data disk cannot be resized; give --disk %" PRIu64 "M",
                      member_number(disk, "size") / MIB);
    return 0;
}

/* As dm-crypt's aes-xts-plain64 does, with a block's number as its IV. */
static bool encrypt_blocks(EVP_CIPHER_CTX *cipher, uint64_t offset, const Blob *chunk) {
    bool ok = chunk->size % DISK_BLOCK_SIZE == 0;

    for (size_t at = 0; ok && at < chunk->size; at += DISK_BLOCK_SIZE) {
        uint8_t iv[AES_IV_SIZE] = {0};
        int size;

        write_le(iv, sizeof(uint64_t), (offset + at) / DISK_BLOCK_SIZE);
        ok = EVP_EncryptInit_ex(cipher, NULL, NULL, NULL, iv) &&
             EVP_EncryptUpdate(cipher, chunk->bytes + at, &size, chunk->bytes + at, DISK_BLOCK_SIZE);
    }
    return ok;
}

/* On a terminal, one line that changes. In a log, a line for each quarter of a large file. */
static void show_progress(const char *part, uint64_t before, uint64_t sent, uint64_t size) {
    bool in_place = isatty(STDERR_FILENO);

    if (in_place || sent == size || (size > 64 * MIB && 4 * before / size != 4 * sent / size))
        fprintf(stderr, "%sUploading the %s: %" PRIu64 "%% of %s%s", in_place ? "\r" : "", part,
                100 * sent / size, format_kib(DIV_ROUND_UP(size, 1024)).text,
                in_place && sent < size ? "" : "\n");
}

static int upload(const char *part, const char *path, const char *name, EVP_CIPHER_CTX *cipher,
                  Error *error) {
    _cleanup_blob_ Blob chunk = {.bytes = malloc(CHUNK_SIZE)};
    _cleanup_close_ int fd = -1;
    struct stat status;

    int r = chunk.bytes ? input_open(path, &fd, error) : -ENOMEM;
    if (r != 0 || fstat(fd, &status) < 0)
        return r != 0 ? r : -errno;

    uint64_t size = (uint64_t)status.st_size;
    for (uint64_t offset = 0; offset < size; offset += chunk.size) {
        chunk.size = MIN_OF(size - offset, CHUNK_SIZE);
        if (read(fd, chunk.bytes, chunk.size) != (ssize_t)chunk.size ||
            (cipher && !encrypt_blocks(cipher, offset, &chunk)))
            return fault(error, -EIO, "%s is damaged, and has to be built again", path);
        if ((r = client_upload(tenant(), name, size, offset, &chunk, error)) != 0)
            return r;
        show_progress(part, offset, offset + chunk.size, size);
    }
    return 0;
}

/* An image may hold secrets, as one from an existing system does, so the host gets it encrypted. */
static int upload_root(const Deployment *deployment, const Image *image, const char *name, Error *error) {
    _cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    _cleanup_disk_key_ DiskKey key = {0};
    uint8_t root_key[XTS_KEY_SIZE];

    int r = deployment_read_key(deployment, &key, error);
    if (r == 0)
        r = disk_key_for_root(&key, member_text(image->manifest, "root_hash"), root_key, error);
    if (r == 0 && (!cipher || !EVP_EncryptInit_ex(cipher, EVP_aes_256_xts(), NULL, root_key, NULL)))
        r = crypto_fault(error, "encrypt the root");
    OPENSSL_cleanse(root_key, sizeof(root_key));
    return r != 0 ? r : upload("root", path_in(&image->directory, "root").text, name, cipher, error);
}

static int remove_file(const char *name, Error *error) {
    _cleanup_json_ json_t *result = NULL;

    return client_call(CALL_QUERY, "RemoveFile", &result, error, "ss", tenant(), name);
}

int transfer_remove_disk(const Deployment *deployment, Error *error) {
    return remove_file(remote_name(deployment, DATA_DISK).text, error);
}

/* transfer_check_disk() has let one of another size pass only if it holds nothing. */
static int ensure_disk(const Deployment *deployment, const Shape *shape, json_t *listing, Error *error) {
    ShortText name = remote_name(deployment, DATA_DISK);
    _cleanup_json_ json_t *result = NULL;
    json_t *disk = find_complete(listing, name.text);

    if (member_number(disk, "size") == shape->disk_mib * MIB)
        return 0;

    int r = disk ? remove_file(name.text, error) : 0;
    return r != 0 ? r
                  : client_call(CALL_QUERY, "CreateFile", &result, error, "sst", tenant(), name.text,
                                shape->disk_mib * MIB);
}

int transfer_send(const Deployment *deployment, const Image *image, const Shape *shape, json_t *listing,
                  Error *error) {
    json_t *files = json_object_get(deployment->record, "files");
    ShortText root = remote_name(deployment, member_text(files, "root"));

    int r = ensure_disk(deployment, shape, listing, error);
    if (r == 0 && !find_complete(listing, root.text))
        r = upload_root(deployment, image, root.text, error);
    for (const char *const *part = measured_parts; r == 0 && *part; part++) {
        ShortText name = remote_name(deployment, member_text(files, *part));

        if (!find_complete(listing, name.text) && !(shape->passthrough && streq(*part, "firmware")))
            r = upload(*part, deployment_file(deployment, *part).text, name.text, NULL, error);
    }
    return r;
}

static bool is_unused(const char *name, json_t *files, json_t *more_files) {
    for (const char *const *part = WORDS("firmware", "kernel", "initrd", "root"); *part; part++)
        if (startswith(name, short_text("%s-", *part).text))
            return !member_is(files, *part, name) && !member_is(more_files, *part, name);
    return false;
}

int transfer_tidy(const Deployment *deployment, json_t *files, json_t *more_files, Error *error) {
    _cleanup_(closedirp) DIR *directory = opendir(deployment->directory.text);
    _cleanup_json_ json_t *listing = NULL;

    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (is_unused(entry->d_name, files, more_files))
            unlink(path_in(&deployment->directory, entry->d_name).text);

    int r = transfer_list(&listing, error);
    FOREACH_ITEM (file, listing, "files") {
        const char *name = startswith(member_text(file, "name"), transfer_prefix(deployment).text);

        if (r == 0 && name && is_unused(name, files, more_files))
            r = remove_file(member_text(file, "name"), error);
    }
    return r;
}
