/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/uploads.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

#define FILES_PER_TENANT_MAX 4096
#define IN_PROGRESS_PER_TENANT_MAX 8
#define IN_PROGRESS_MAX 128
#define SIZE_MAX_MIB (64 * MIB)
/* The ledger and libvirt may be on the same file system. */
#define KEPT_FREE_MIB 128

typedef struct Upload {
    char *directory, *name;
    int fd;
    uint64_t size, written;
    uint64_t touched_usec;
    LIST_ENTRY(Upload) link;
} Upload;

static void upload_free(Upload *upload) {
    LIST_REMOVE(upload, link);
    closep(&upload->fd);
    free(upload->directory);
    free(upload->name);
    free(upload);
}

static Upload *find(Uploads *uploads, const UploadOrder *order) {
    Upload *upload;

    LIST_FOREACH (upload, uploads, link)
        if (streq(upload->directory, order->directory) && streq(upload->name, order->name))
            break;
    return upload;
}

bool uploads_expire(Uploads *uploads, uint64_t idle_sec) {
    bool any_left = false;

    for (Upload *upload = LIST_FIRST(uploads), *next; upload; upload = next) {
        next = LIST_NEXT(upload, link);
        if (clock_usec(CLOCK_MONOTONIC) - upload->touched_usec >= idle_sec * USEC_PER_SEC)
            upload_free(upload);
        else
            any_left = true;
    }
    return any_left;
}

static int make_path(const UploadOrder *order, char **ret, Error *error) {
    if (!file_name_is_plain(order->name) || strlen(order->name) > UPLOAD_NAME_MAX)
        return refuse(
            error, REFUSAL_INVALID,
            "\"%.200s\" cannot name a file; use up to %d letters, digits and ._@+-, with no dot first",
            order->name, UPLOAD_NAME_MAX);
    *ret = text_format("%s/" UPLOAD_PREFIX "%s", order->directory, order->name);
    if (*ret && file_name_means_qcow2(*ret))
        return refuse(error, REFUSAL_NOT_AUTHORIZED,
                      "a qcow2 header can name the host's files, so none is uploaded; send a raw image under "
                      "another name");
    return *ret ? 0 : -ENOMEM;
}

static void add_file(json_t **files, const char *name, uint64_t size, bool complete, uint64_t *used_mib) {
    json_build_item(
        files, json_pack("{s:s, s:I, s:b}", "name", name, "size", (json_int_t)size, "complete", complete));
    *used_mib += DIV_ROUND_UP(size, MIB);
}

int uploads_list(Uploads *uploads, UploadOrder *order, Error *error) {
    _cleanup_(closedirp) DIR *directory = opendir(order->directory);
    uint64_t used_mib = 0;
    struct stat status;
    Upload *upload;

    if (!directory && errno != ENOENT)
        return fault(error, -errno, "cannot read %s", order->directory);

    json_t *files = json_array();
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        const char *name = startswith(entry->d_name, UPLOAD_PREFIX);
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", order->directory, entry->d_name);
        if (name && file_name_is_plain(name) && lstat(path, &status) == 0)
            add_file(&files, name, (uint64_t)status.st_size, true, &used_mib);
    }
    LIST_FOREACH (upload, uploads, link)
        if (streq(upload->directory, order->directory))
            add_file(&files, upload->name, upload->size, false, &used_mib);

    order->result =
        json_pack("{s:s+, s:o, s:I, s:o*}", "path_prefix", order->directory, "/" UPLOAD_PREFIX, "files",
                  files, "used_mib", (json_int_t)used_mib, "quota_mib",
                  order->quota_mib == UINT64_MAX ? NULL : json_integer((json_int_t)order->quota_mib));
    return order->result ? 0 : -ENOMEM;
}

int uploads_list_in_any_case(Uploads *uploads, UploadOrder *order, Error *error) {
    char *name = strrchr(order->directory, '/') + 1;
    _cleanup_free_ char *top = strndup(order->directory, (size_t)(name - order->directory));
    _cleanup_(closedirp) DIR *tenants = top && file_is_absent(order->directory) ? opendir(top) : NULL;

    for (struct dirent *entry; tenants && (entry = readdir(tenants));)
        if (strcasecmp(entry->d_name, name) == 0)
            memcpy(name, entry->d_name, strlen(name));
    return top ? uploads_list(uploads, order, error) : -ENOMEM;
}

static int check_limits(Uploads *uploads, UploadOrder *order, Error *error) {
    uint64_t needed_mib = DIV_ROUND_UP(order->size, MIB);
    size_t all = 0, own = 0;
    Upload *upload;

    if (needed_mib == 0 || needed_mib > SIZE_MAX_MIB)
        return refuse(error, REFUSAL_INVALID, "a file's size must be between 1 byte and 64 TiB");
    LIST_FOREACH (upload, uploads, link) {
        all++;
        own += streq(upload->directory, order->directory);
    }
    if (all >= IN_PROGRESS_MAX || own >= IN_PROGRESS_PER_TENANT_MAX)
        return refuse(error, REFUSAL_BUSY, "too many uploads are under way; try again");

    int r = uploads_list(uploads, order, error);
    if (r != 0)
        return r;

    _cleanup_json_ json_t *usage = TAKE_PTR(order->result);
    if (member_count(usage, "files") >= FILES_PER_TENANT_MAX)
        return refuse(error, REFUSAL_QUOTA, "a tenant may keep %d files; remove some", FILES_PER_TENANT_MAX);
    if (member_number(usage, "used_mib") + needed_mib > order->quota_mib)
        return refuse(error, REFUSAL_QUOTA,
                      "the tenant has used %" PRIu64 " of its quota of %" PRIu64
                      " MiB of storage, and %s needs %" PRIu64
                      "; remove a deployed guest, or have the policy's quota.storage_mib raised",
                      member_number(usage, "used_mib"), order->quota_mib, order->name, needed_mib);
    return 0;
}

/* QEMU's user has to get through it, and libvirt gives that user only the files of the guest. */
static int make_directory(const char *path, Error *error) {
    if (mkdir(path, 0711) < 0 ? errno != EEXIST : chmod(path, 0711) < 0)
        return fault(error, -errno,
                     "cannot make %s, which nsevd.service must have among its ReadWritePaths=", path);
    return 0;
}

/* All of the space is taken now, so that a guest never finds its disk full later. */
static int allocate(const UploadOrder *order, int *ret_fd, Error *error) {
    _cleanup_free_ char *copy = strdup(order->directory);
    struct statvfs space;

    int r = copy ? make_directory(dirname(copy), error) : -ENOMEM;
    if (r == 0)
        r = make_directory(order->directory, error);
    if (r != 0)
        return r;

    *ret_fd = open(order->directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (*ret_fd < 0 || fstatvfs(*ret_fd, &space) < 0)
        return fault(error, -errno, "cannot make a file in %s", order->directory);
    if (order->size + KEPT_FREE_MIB * MIB > space.f_bavail * space.f_frsize)
        return refuse(error, REFUSAL_CAPACITY,
                      "the host's disk has no room for the %" PRIu64
                      " MiB of %s; ask for less, or use another host",
                      DIV_ROUND_UP(order->size, MIB), order->name);
    if (fallocate(*ret_fd, 0, 0, (off_t)order->size) < 0)
        return fault(error, -errno, "cannot allocate %s in %s", order->name, order->directory);
    return 0;
}

static int begin(Uploads *uploads, UploadOrder *order, const char *path, Error *error) {
    Upload *upload = find(uploads, order);

    if (!file_is_absent(path))
        return refuse(error, REFUSAL_CONFLICT, "%s exists; remove it first, or use another name",
                      order->name);
    if (order->size > BOOT_FILE_MAX_MIB * MIB && !file_name_means_disk(path))
        return refuse(error, REFUSAL_INVALID,
                      "only a disk may be over %d MiB; give it a name that ends in " DISK_SUFFIX,
                      BOOT_FILE_MAX_MIB);
    if (upload)
        upload_free(upload);

    int r = check_limits(uploads, order, error);
    if (r != 0 || !(upload = malloc(sizeof(Upload))))
        return r != 0 ? r : -ENOMEM;
    *upload = (Upload){strdup(order->directory), strdup(order->name), -1, .size = order->size};
    LIST_INSERT_HEAD(uploads, upload, link);

    r = upload->directory && upload->name ? allocate(order, &upload->fd, error) : -ENOMEM;
    if (r != 0)
        upload_free(upload);
    return r;
}

static int finish(Upload *upload, const char *path, Error *error) {
    /* libvirt gives QEMU's user a guest's disks and kernel, but expects firmware to be public. */
    bool is_firmware = streq_ptr(strrchr(upload->name, '.'), ".fd");

    int r = is_firmware && fchmod(upload->fd, 0644) < 0 ? -errno : file_link_durably(upload->fd, path);

    upload_free(upload);
    return r < 0 ? fault(error, r, "cannot store %s", path) : 0;
}

int uploads_write(Uploads *uploads, UploadOrder *order, Error *error) {
    _cleanup_free_ char *path = NULL;

    if (order->offset > order->size || order->data_size > order->size - order->offset)
        return refuse(error, REFUSAL_INVALID, "the data goes past the file's size");

    int r = make_path(order, &path, error);
    if (r == 0 && order->offset == 0)
        r = begin(uploads, order, path, error);
    if (r != 0)
        return r;

    Upload *upload = find(uploads, order);
    if (!upload || upload->written != order->offset || upload->size != order->size)
        return refuse(
            error, REFUSAL_CONFLICT,
            "the upload of %s is not at that offset, as it has expired or was begun again; repeat it",
            order->name);
    if ((r = fd_write_all(upload->fd, order->data, order->data_size)) < 0) {
        upload_free(upload);
        return fault(error, r, "cannot write %s", path);
    }

    /* The last sync would otherwise hold up every other tenant's upload. */
    sync_file_range(upload->fd, (off_t)order->offset, (off_t)order->data_size, SYNC_FILE_RANGE_WRITE);
    upload->written += order->data_size;
    upload->touched_usec = clock_usec(CLOCK_MONOTONIC);
    return upload->written == upload->size ? finish(upload, path, error) : 0;
}

int uploads_create_blank(Uploads *uploads, UploadOrder *order, Error *error) {
    _cleanup_free_ char *path = NULL;

    int r = make_path(order, &path, error);
    if (r == 0)
        r = begin(uploads, order, path, error);
    return r != 0 ? r : finish(find(uploads, order), path, error);
}

int uploads_remove(Uploads *uploads, UploadOrder *order, Error *error) {
    struct flock lock = {.l_type = F_WRLCK};
    _cleanup_free_ char *path = NULL;

    int r = make_path(order, &path, error);
    if (r != 0)
        return r;

    Upload *upload = find(uploads, order);
    if (upload)
        upload_free(upload);

    /* QEMU locks its disks. One that it holds would keep its space, and no longer count. */
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
        return refuse(error, REFUSAL_CONFLICT, "a guest is using %s; stop it first", order->name);
    return unlink(path) < 0 && errno != ENOENT ? fault(error, -errno, "cannot remove %s", path) : 0;
}
