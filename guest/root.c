/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "guest/disks.h"
#include "lib/base/file.h"
#include "lib/base/program.h"

#define HOST_KEY "/etc/ssh/ssh_host_ed25519_key"
#define SMALL_DISK_SIZE (5120 * MIB)
#define PROGRAM_TIMEOUT_SEC 86400

int mount_at(const char *source, const char *point, const char *type, unsigned long flags,
             const char *options, Error *error) {
    directory_ensure(point);
    return mount(source, point, type, flags, options) < 0 ? fault(error, -errno, "cannot mount %s", point)
                                                          : 0;
}

static int bind_at(const char *source, const char *point, Error *error) {
    return mount_at(source, point, NULL, MS_BIND, NULL, error);
}

static int run(const char *const *argv, Error *error) {
    _cleanup_(program_result_done) ProgramResult result = {0};

    int r = program_run(argv, PROGRAM_TIMEOUT_SEC, &result, error);
    if (r == 0 && result.status != 0)
        return fault(error, -EIO, "%s ended with %d (%.200s)", argv[0], result.status,
                     program_last_line(&result));
    return r;
}

/*
 * A block's tag does not say when it was written, so the host could put back one from a file that has since
 * been deleted, with content of its choice. Btrfs notices, as its trees have each block's hash or generation.
 * It also reads only what it has written, so the disk need not be wiped first.
 */
static int format(const Mapping *data, Error *error) {
    _cleanup_close_ int initrd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = bind_at("/dev", "/image/dev", error);
    if (r != 0 || (r = bind_at("/proc", "/image/proc", error)) != 0)
        return r;
    if (initrd < 0 || chroot("/image") < 0)
        return fault(error, -errno, "cannot enter the image");

    /* On a small disk, data could otherwise take all of the room, and leave none for metadata even once it is
     * gone. */
    const char *mixed = data->sectors * SECTOR_SIZE < SMALL_DISK_SIZE ? "--mixed" : NULL;
    r = run(WORDS("/sbin/mkfs.btrfs", "--quiet", "--force", "--nodiscard", "--checksum", "sha256",
                  "--metadata", "single", data->node, mixed),
            error);
    return fchdir(initrd) < 0 || chroot(".") < 0 ? fault(error, -errno, "cannot leave the image") : r;
}

static int mount_disks(const Grant *grant, Progress *progress, Mapping *data, Error *error) {
    Mapping root;

    int r = disks_open_root(&grant->key, &root, error);
    if (r == 0)
        r = mount_at(root.node, "/image", "erofs", MS_RDONLY, NULL, error);
    if (r == 0)
        r = disks_open_data(&grant->key, grant->may_format, data, error);
    if (r == 0 && grant->may_format && !disks_has_file_system(data))
        r = format(data, error);
    /* Looking for a file system reads blocks that were never written, which is no damage. */
    if (grant->may_format && progress_find_damage(progress, true, error))
        keep_first(&r, REFUSAL_UNVERIFIED);
    return r != 0 ? r : mount_at(data->node, "/data", "btrfs", MS_NOATIME, NULL, error);
}

/* What the guest has changed hides the image's file. Programs never do, or a new image would not update them.
 */
static int mount_system(const Mapping *data, Error *error) {
    directory_ensure("/data/changes");
    directory_ensure("/data/work");
    directory_ensure("/data/plain");

    /* With these features off, the layer below may be replaced. The source says where the writes end up. */
    int r = mount_at(data->node, "/system", "overlay", MS_NOATIME,
                     "lowerdir=/image,upperdir=/data/changes,workdir=/data/work,"
                     "index=off,metacopy=off,xino=off,redirect_dir=off",
                     error);
    const char *const binds[][2] = {
        {"/system/usr/local", "/local"}, {"/image/usr", "/system/usr"},
        {"/local", "/system/usr/local"}, {"/image/var/lib/dpkg", "/system/var/lib/dpkg"},
        {"/data/plain", "/system/data"},
    };

    for (size_t i = 0; r == 0 && i < ELEMENTSOF(binds); i++)
        r = bind_at(binds[i][0], binds[i][1], error);
    if (r == 0)
        r = mount_at("devtmpfs", "/system/dev", "devtmpfs", MS_NOSUID, "mode=755", error);
    return r != 0
               ? r
               : mount_at("tmpfs", "/system/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=20%", error);
}

static int write_file(const char *path, const char *text, Error *error) {
    _cleanup_free_ char *present = NULL;

    int r = file_read_all(path, MIB, &present) == 0 && streq(present, text) ? 0 : file_replace(path, text);
    return r < 0 ? fault(error, r, "cannot write %s", path) : 0;
}

/* With no ID, systemd would take one from the host, and treat the boot as an installation's first. */
static int ensure_machine_id(Error *error) {
    struct stat status;
    uint8_t id[16];

    if (stat("/etc/machine-id", &status) == 0 && status.st_size > 0)
        return 0;

    int r = random_bytes(id, sizeof(id), error);
    return r != 0 ? r : write_file("/etc/machine-id", short_text("%s\n", HEX_OF(id)).text, error);
}

/* The public half is written last, so a key that lacks it was never finished. */
static int ensure_host_key(Progress *progress, Error *error) {
    _cleanup_free_ char *key = NULL;

    if (file_read_all(HOST_KEY ".pub", MIB, &key) == -ENOENT) {
        unlink(HOST_KEY);

        int r = run(WORDS("/usr/bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", HOST_KEY),
                    error);
        if (r != 0)
            return r;
        sync();
        file_read_all(HOST_KEY ".pub", MIB, &key);
    }

    /* Its type and its data, without the comment. */
    char *rest = key;
    const char *type = strsep(&rest, WHITESPACE), *data = strsep(&rest, WHITESPACE);
    if (!data)
        return fault(error, -EIO, "cannot read " HOST_KEY ".pub");
    TEXT_APPEND(progress->host_key, "%s %s", type, data);
    return 0;
}

static int apply_settings(const Grant *grant, Error *error) {
    directory_ensure("/run/nsev-init");

    int r = write_file("/run/nsev-init/root.keys", grant->authorized_keys, error);
    return r != 0 ? r : write_file("/etc/hostname", short_text("%s\n", grant->hostname).text, error);
}

int root_enter(const Grant *grant, Progress *progress, Error *error) {
    Mapping data;

    int r = mount_disks(grant, progress, &data, error);
    if (r != 0 || (r = mount_system(&data, error)) != 0)
        return r;
    if (chdir("/system") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fault(error, -errno, "cannot enter the system");

    r = apply_settings(grant, error);
    if (r == 0)
        r = ensure_machine_id(error);
    return r != 0 ? r : ensure_host_key(progress, error);
}
