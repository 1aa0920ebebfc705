/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/secret.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/stat.h>

#include "lib/base/input.h"

#define ENTRY_HEADER_SIZE (GUID_SIZE + 4) /* the table's own is alike */
#define BLOCK_SIZE 16
#define PACKET_CONTEXT 0x01

#define TABLE_GUID guid_uefi("1e74f542-71dd-4d66-963e-ef4287ff173b")
#define LUKS_UUID "736869e5-84f0-4973-92ec-06879ce3da0b"

void secret_table_done(SecretTable *table) {
    OPENSSL_cleanse(table, sizeof(*table));
}

bool secret_name_parse(const char *name, Guid *ret) {
    Uuid uuid;

    if (!uuid_parse(streq(name, "luks") ? LUKS_UUID : name, &uuid))
        return false;
    *ret = guid_uefi(uuid.text);
    return true;
}

/* Reads until the file ends or the buffer is full. */
static int read_into(const char *path, uint8_t *buffer, size_t size, size_t *ret_size, Error *error) {
    _cleanup_close_ int fd = -1;

    int r = input_open(path, &fd, error);
    if (r != 0)
        return r;
    *ret_size = 0;
    for (ssize_t n;
         *ret_size < size && (n = TEMP_FAILURE_RETRY(read(fd, buffer + *ret_size, size - *ret_size))) != 0;
         *ret_size += (size_t)n)
        if (n < 0)
            return input_refuse_errno(path, -errno, error);
    return 0;
}

static bool table_has(const SecretTable *table, const Guid *guid) {
    for (size_t at = ENTRY_HEADER_SIZE; at < table->length; at += read_le32(table->bytes + at + GUID_SIZE))
        if (guid_is_at(*guid, table->bytes + at))
            return true;
    return false;
}

int secret_table_add_file(SecretTable *table, const Guid *guid, const char *path, Error *error) {
    size_t start = MAX_OF(table->length, ENTRY_HEADER_SIZE);
    size_t value = MIN_OF(start + ENTRY_HEADER_SIZE, SECRET_TABLE_SIZE_MAX), size = 0;

    if (table_has(table, guid))
        return refuse(error, REFUSAL_INVALID, "%s: another secret has the same name; give each its own GUID",
                      input_name(path));

    int r = read_into(path, table->bytes + value, SECRET_TABLE_SIZE_MAX - value, &size, error);
    if (r != 0)
        return r;
    /* At least one byte of padding must follow. */
    if (value + size == SECRET_TABLE_SIZE_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "%s: the secrets do not fit in %d KiB; inject a key, and encrypt the rest with it",
                      input_name(path), SECRET_TABLE_SIZE_MAX / 1024);
    if (size == 0)
        return refuse(error, REFUSAL_INVALID, "%s: the secret is empty; check the command that made it",
                      input_name(path));

    table->length = value + size;
    write_le(mempcpy(table->bytes + start, guid->bytes, GUID_SIZE), 4, table->length - start);
    write_le(mempcpy(table->bytes, TABLE_GUID.bytes, GUID_SIZE), 4, table->length);
    return 0;
}

int secret_packet_seal(const SecretTable *table, const SessionKeys *keys,
                       const LaunchMeasurement *measurement, const uint8_t iv[static AES_IV_SIZE],
                       SecretPacket *ret, Error *error) {
    static const uint8_t context = PACKET_CONTEXT;
    uint8_t length[4];

    ret->size = (table->length / BLOCK_SIZE + 1) * BLOCK_SIZE;
    write_le(length, sizeof(length), ret->size);

    /* The header is empty flags, the IV and the MAC. The MAC covers the length twice, as AMD specifies. */
    uint8_t *mac = mempcpy(write_le(ret->header, 4, 0), iv, AES_IV_SIZE);
    int r = aes_128_ctr(keys->tek, iv, (Piece){table->bytes, ret->size}, ret->payload, error);
    if (r != 0)
        return r;
    return hmac_sha256((Piece){keys->tik, sizeof(keys->tik)},
                       PIECES({&context, 1}, {ret->header, (size_t)(mac - ret->header)}, {length, 4},
                              {length, 4}, {ret->payload, ret->size},
                              {measurement->mac, sizeof(measurement->mac)}),
                       mac, error);
}

static int write_keys(int fd, const SessionKeys *keys) {
    errno = ENOSPC; /* for a short write */
    return write(fd, keys, sizeof(*keys)) == sizeof(*keys) && fsync(fd) == 0 ? 0 : -errno;
}

int session_keys_save(const char *path, const SessionKeys *keys, Error *error) {
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 && errno == EEXIST)
        return refuse(
            error, REFUSAL_CONFLICT,
            "%s exists, and may hold another session's keys; name a new file, or run 'nsevctl session wipe'",
            path);
    if (fd < 0)
        return refuse(error, REFUSAL_INVALID, "cannot create %s: %s", path, strerror(errno));

    int r = write_keys(fd, keys);
    if (r == 0)
        return 0;
    unlink(path);
    return fault(error, r, "cannot write %s", path);
}

static int refuse_key_file(const char *path, Error *error) {
    return refuse(
        error, REFUSAL_INVALID,
        "%s: not the %zu bytes of a TEK and a TIK; give the file that 'nsevctl session create' wrote",
        input_name(path), sizeof(SessionKeys));
}

int session_keys_load(const char *path, SessionKeys *ret, Error *error) {
    uint8_t bytes[sizeof(SessionKeys) + 1] = {0};
    size_t size = 0;

    int r = read_into(path, bytes, sizeof(bytes), &size, error);
    if (r == 0 && size != sizeof(SessionKeys))
        r = refuse_key_file(path, error);
    if (r == 0 && bytes_are_zero(bytes, size))
        r = refuse(error, REFUSAL_INVALID, "%s: these keys have been wiped; create a new session",
                   input_name(path));
    memcpy(ret, bytes, sizeof(*ret));
    OPENSSL_cleanse(bytes, sizeof(bytes));
    return r;
}

int session_keys_wipe(const char *path, const SessionKeys *proved, Error *error) {
    _cleanup_close_ int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    _cleanup_session_keys_ SessionKeys found = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return refuse(error, REFUSAL_INVALID, "cannot wipe %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size != sizeof(found) ||
        pread(fd, &found, sizeof(found), 0) != sizeof(found))
        return refuse_key_file(path, error);
    if (!session_keys_are_ours(&found) && !(proved && CRYPTO_memcmp(proved, &found, sizeof(found)) == 0))
        return refuse(
            error, REFUSAL_INVALID,
            "%s: these are not keys that 'nsevctl session create' made, so the file is left alone; if "
            "they are an older release's or another program's, run 'shred -u' on it",
            path);

    int r = write_keys(fd, &(SessionKeys){0});
    if (r == 0 && unlink(path) < 0)
        r = -errno;
    return r == 0 ? 0 : fault(error, r, "cannot wipe %s", path);
}
