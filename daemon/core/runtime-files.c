/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/runtime-files.h"

#include "daemon/ledger/events.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define LAUNCH_MARK_FILE "last-launch"
#define RANGE_COMMENT "# range "
#define STAMP_COMMENT "# files "

int state_file_update(const char *directory, const char *name, const char *text, Error *error) {
    _cleanup_free_ char *path = text_format("%s/%s", directory, name), *earlier = NULL;

    int r = path ? file_read_all(path, MIB, &earlier) : -ENOMEM;
    if (r == -ENOMEM || streq_ptr(earlier, text))
        return r == -ENOMEM ? r : 0;
    r = text ? file_replace(path, text) : unlink(path) < 0 ? -errno : 0;
    return r < 0 ? fault(error, r, "cannot write %s", path) : 0;
}

static char *range_file_path(Core *core, const Uuid *uuid) {
    return text_format("%s/guests/%s.cfg", core->options.runtime_dir, uuid->text);
}

/* QEMU reads this file as configuration, so it holds only numbers and never a caller's text. */
int range_file_write(Core *core, const Uuid *uuid, const RangeSet *ranges, const HexText *stamp,
                     Error *error) {
    _cleanup_(string_list_done) StringList parts = {0};

    for (size_t i = 0; i < ranges->count; i++) {
        uint64_t base = ranges->items[i].base_mib * MIB, size = ranges->items[i].size_mib * MIB;

        string_list_addf(&parts, RANGE_COMMENT "0x%" PRIx64 " 0x%" PRIx64 "\n[object \"nsev-range%zu\"]\n%s",
                         base, size, i, target_hypervisor(core->target)->format_range(base, size).text);
    }
    string_list_addf(&parts, STAMP_COMMENT "%s\n", stamp->text);

    _cleanup_free_ char *path = range_file_path(core, uuid),
                        *text = parts.failed ? NULL : string_list_join(&parts, "");
    int r = path && text ? file_replace(path, text) : -ENOMEM;
    return r < 0 ? fault(error, r, "cannot write %s", path ? path : "a file") : 0;
}

bool range_file_parse(const char *text, RangeSet *ret) {
    RangeSet ranges = {0};

    while ((text = strstr(text, RANGE_COMMENT))) {
        char *end;
        uint64_t base = strtoull(text + strlen(RANGE_COMMENT), &end, 16), size = strtoull(end, &end, 16);

        if (ranges.count == RANGES_MAX || *end != '\n' || size == 0 || base % MIB != 0 || size % MIB != 0)
            return false;
        ranges.items[ranges.count++] = (Range){base / MIB, size / MIB};
        text = end;
    }
    *ret = ranges;
    return ranges.count > 0;
}

void range_file_read(Core *core, const Uuid *uuid, RangeSet *ret_ranges, HexText *ret_stamp) {
    _cleanup_free_ char *path = range_file_path(core, uuid), *text = NULL;

    *ret_stamp = (HexText){0};
    ret_ranges->count = 0;
    if (!path || file_read_all(path, MIB, &text) != 0 ||
        (strstr(text, RANGE_COMMENT) && !range_file_parse(text, ret_ranges)))
        return;

    char *comment = strstr(text, STAMP_COMMENT);
    if (comment)
        TEXT_COPY(ret_stamp->text, text_trim(comment + strlen(STAMP_COMMENT)));
}

int range_file_remove(Core *core, const Uuid *uuid, Error *error) {
    _cleanup_free_ char *path = range_file_path(core, uuid);

    if (!path)
        return -ENOMEM;
    return unlink(path) < 0 && errno != ENOENT ? fault(error, -errno, "cannot remove %s", path) : 0;
}

int range_file_list(Core *core, StringList *uuids, Error *error) {
    _cleanup_free_ char *path = text_format("%s/guests", core->options.runtime_dir);
    _cleanup_(closedirp) DIR *directory = path ? opendir(path) : NULL;

    if (!directory)
        return errno == ENOENT ? 0 : fault(error, -errno, "cannot list the files of address ranges");
    for (struct dirent *entry; (entry = readdir(directory));)
        if (strlen(entry->d_name) > UUID_LENGTH)
            string_list_addf(uuids, "%.*s", UUID_LENGTH, entry->d_name);
    return uuids->failed ? -ENOMEM : 0;
}

int launch_mark_write(Core *core, Error *error) {
    uint64_t last = 0;

    int r = events_last_time(core->ledger, &last, error);
    _cleanup_free_ char *text = text_format("%" PRIu64, last);
    return r != 0 ? r
           : text ? state_file_update(core->options.runtime_dir, LAUNCH_MARK_FILE, text, error)
                  : -ENOMEM;
}

uint64_t launch_mark_read(Core *core) {
    _cleanup_free_ char *path = text_format("%s/" LAUNCH_MARK_FILE, core->options.runtime_dir), *text = NULL;
    uint64_t usec;

    return path && file_read_all(path, 32, &text) == 0 && text_to_uint64(text, 10, &usec) ? usec : 0;
}
