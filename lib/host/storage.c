/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/storage.h"

#include "lib/base/file.h"
#include "lib/host/sysroot.h"

/* Of devices upon devices. */
#define DEPTH_MAX 16

/* The names of dm-verity and dm-integrity devices also begin with CRYPT, but those encrypt nothing. */
static bool is_dm_crypt(const char *device) {
    _cleanup_free_ char *uuid = sysroot_read(device, "/dm/uuid");

    return words_start(WORDS("CRYPT-LUKS", "CRYPT-PLAIN"), uuid);
}

/* zram keeps its pages in memory, unless it has a device to write them back to. */
static bool is_plain_zram(const char *device) {
    _cleanup_free_ char *backing = sysroot_read(device, "/backing_dev");

    return sysroot_has(device, "/comp_algorithm") && (!backing || streq(backing, "none"));
}

/* `device` is its directory in sysfs. */
static bool device_is_encrypted(const char *device, int depth) {
    if (is_dm_crypt(device) || is_plain_zram(device))
        return true;
    if (depth == DEPTH_MAX)
        return false;
    if (sysroot_has(device, "/partition"))
        return device_is_encrypted(sysroot_path(device, "/..").text, depth + 1);

    _cleanup_(closedirp) DIR *lower = opendir(sysroot_path(device, "/slaves").text);
    bool any = false;

    for (struct dirent *entry; lower && (entry = readdir(lower));) {
        if (*entry->d_name == '.')
            continue;

        if (!device_is_encrypted(sysroot_path(device, short_text("/slaves/%s", entry->d_name).text).text,
                                 depth + 1))
            return false;
        any = true;
    }
    return any;
}

static bool node_is_encrypted(const char *sysroot, const char *node) {
    _cleanup_free_ char *real = realpath(sysroot_path(sysroot, node).text, NULL);
    _cleanup_free_ char *device = text_format("/sys/class/block%s", strrchr(real ? real : node, '/'));

    return device && device_is_encrypted(sysroot_path(sysroot, device).text, 0);
}

char *storage_unescape(char *path) {
    char *to = path;

    for (const char *from = path; *from; from++)
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    *to = '\0';
    return path;
}

typedef struct Mount {
    const char *number, *point, *type, *source;
} Mount;

/* "36 35 254:1 / /var rw,noatime shared:1 - ext4 /dev/mapper/var rw" */
static bool parse_mount(char *line, Mount *ret) {
    char *rest = strstr(line, " - ");
    char *fields[5];

    if (!rest)
        return false;
    rest += strlen(" - ");
    ret->type = strsep(&rest, " ");
    ret->source = strsep(&rest, " ");
    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        fields[i] = strsep(&line, " ");
    ret->number = fields[2];
    ret->point = fields[4] ? storage_unescape(fields[4]) : NULL;
    return ret->source && ret->point;
}

static bool mount_is_encrypted(const char *sysroot, const Mount *mount) {
    ShortText device = short_text("/sys/dev/block/%s", mount->number);

    /* Btrfs has no such number, and /dev/root no such node. */
    return word_lookup(WORDS("tmpfs", "ramfs", "rootfs"), mount->type) >= 0 ||
           device_is_encrypted(sysroot_path(sysroot, device.text).text, 0) ||
           (startswith(mount->source, "/dev/") && node_is_encrypted(sysroot, mount->source));
}

Storage storage_of_path(const char *sysroot, const char *path) {
    if (startswith(path, "/dev/") && !startswith(path, "/dev/shm/"))
        return node_is_encrypted(sysroot, path) ? STORAGE_ENCRYPTED : STORAGE_EXPOSED;

    _cleanup_free_ char *table = sysroot_read(sysroot, "/proc/self/mountinfo"),
                        *real = sysroot ? NULL : realpath(path, NULL);
    Mount found = {0}, mount;

    /* Of two mounts at one point, the later covers the earlier. */
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        const char *below = parse_mount(line, &mount) ? startswith(real ? real : path, mount.point) : NULL;

        if (below && (!*below || *below == '/' || streq(mount.point, "/")) &&
            (!found.point || strlen(mount.point) >= strlen(found.point)))
            found = mount;
    }
    return !found.point                          ? STORAGE_UNKNOWN
           : mount_is_encrypted(sysroot, &found) ? STORAGE_ENCRYPTED
                                                 : STORAGE_EXPOSED;
}
