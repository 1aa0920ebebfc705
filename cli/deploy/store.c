/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/common/output.h"
#include "lib/base/file.h"
#include "lib/base/input.h"

#define NAME_LENGTH_MAX 63
/* Leaves room for the names below it. */
#define TOP_LENGTH_MAX 1024

Path path_in(const Path *directory, const char *name) {
    Path path = *directory;

    TEXT_APPEND(path.text, "/%s", name);
    return path;
}

int store_check_name(const char *name, Error *error) {
    if (!*name || *name == '-' || strlen(name) > NAME_LENGTH_MAX ||
        !text_consists_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-"))
        return refuse(error, REFUSAL_INVALID,
                      "\"%.80s\" cannot be a host name; use up to %d lower-case letters, digits and hyphens",
                      name, NAME_LENGTH_MAX);
    return 0;
}

int store_open(const char *kind, Path *ret, Error *error) {
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    bool has_own = data && *data == '/';
    const char *top = has_own ? data : home;

    /* ssh would read these characters in a path as patterns, tokens or quotes. */
    if (!top || *top != '/' || strlen(top) > TOP_LENGTH_MAX || !text_is_printable(top) ||
        strpbrk(top, "\"\\%$*?["))
        return refuse(
            error, REFUSAL_INVALID,
            "there is no place for your images and keys; set XDG_DATA_HOME to an absolute path that has "
            "none of \"\\%%$*?[");
    snprintf(ret->text, sizeof(ret->text), "%s%s/nsev/%s", top, has_own ? "" : "/.local/share", kind);

    for (const char *end = ret->text; *end;) {
        Path parent = *ret;

        end = strchrnul(end + 1, '/');
        parent.text[end - ret->text] = '\0';
        if (mkdir(parent.text, 0700) < 0 && errno != EEXIST)
            return fault(error, -errno, "cannot make %s", parent.text);
    }
    return 0;
}

int store_lock(const Path *kind, const char *name, int *ret_fd, Error *error) {
    Path path = path_in(kind, short_text(".%s.lock", name).text);

    *ret_fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*ret_fd >= 0 && flock(*ret_fd, LOCK_EX | LOCK_NB) < 0)
        print_line(stderr, STYLE_PLAIN, "Waiting for another nsevctl to finish with %s", name);
    return *ret_fd < 0 || flock(*ret_fd, LOCK_EX) < 0 ? fault(error, -errno, "cannot lock %s", path.text) : 0;
}

int store_write(const char *path, const char *text, mode_t mode, Error *error) {
    int r = file_replace_durably(path, text, mode);

    return r < 0 ? fault(error, r, "cannot write %s", path) : 0;
}

int store_write_json(const char *path, json_t *value, Error *error) {
    _cleanup_free_ char *json = json_dumps(value, JSON_INDENT(2)),
                        *text = json ? text_format("%s\n", json) : NULL;

    return text ? store_write(path, text, 0600, error) : -ENOMEM;
}

int store_read_json(const char *path, json_t **ret, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};
    _cleanup_free_ char *text = NULL;

    int r = input_read(path, &text, error);
    if (r == 0 && (r = json_file_parse(&file, path, text, error)) == 0)
        *ret = json_incref(file.root);
    return r;
}

int store_remove(const Path *directory, Error *error) {
    _cleanup_(closedirp) DIR *files = opendir(directory->text);

    for (struct dirent *entry; files && (entry = readdir(files));)
        unlink(path_in(directory, entry->d_name).text);
    return rmdir(directory->text) < 0 && errno != ENOENT
               ? fault(error, -errno, "cannot remove %s", directory->text)
               : 0;
}
