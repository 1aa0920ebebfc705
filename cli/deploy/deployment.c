/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/deployment.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "cli/common/output.h"
#include "lib/base/file.h"
#include "lib/base/program.h"

#define RECORD "deployment.json"
#define DISK_KEY "disk.key"

void deployment_done(Deployment *deployment) {
    json_decref(deployment->record);
    closep(&deployment->lock);
    *deployment = (Deployment)NO_DEPLOYMENT;
}

static int begin_record(Deployment *deployment, Error *error) {
    char uuid[SD_ID128_UUID_STRING_MAX];
    sd_id128_t id;

    int r = sd_id128_randomize(&id);
    if (r < 0)
        return fault(error, r, "cannot make a UUID");
    deployment->record =
        json_pack("{s:i, s:s, s:{}}", "format", 1, "uuid", sd_id128_to_uuid_string(id, uuid), "options");
    return deployment->record ? 0 : -ENOMEM;
}

int deployment_open(const char *name, bool may_be_new, Deployment *ret, Error *error) {
    Path guests;

    int r = store_check_name(name, error);
    if (r == 0)
        r = store_open(STORE_GUESTS, &guests, error);
    if (r != 0 || (r = store_lock(&guests, name, &ret->lock, error)) != 0)
        return r;
    ret->name = name;
    ret->directory = path_in(&guests, name);

    Path record = path_in(&ret->directory, RECORD);
    if (!file_is_absent(record.text))
        return store_read_json(record.text, &ret->record, error);
    return may_be_new ? begin_record(ret, error)
                      : refuse(error, REFUSAL_NOT_FOUND,
                               "you have deployed no guest %s from this account; see %s", name, guests.text);
}

int deployment_list(StringList *names, Error *error) {
    Path guests;

    int r = store_open(STORE_GUESTS, &guests, error);
    _cleanup_(closedirp) DIR *directory = r == 0 ? opendir(guests.text) : NULL;
    if (!directory)
        return r != 0 ? r : fault(error, -errno, "cannot read %s", guests.text);

    for (struct dirent *entry; (entry = readdir(directory));) {
        Path path = path_in(&guests, short_text("%s/" RECORD, entry->d_name).text);
        _cleanup_json_ json_t *record = NULL;

        /* One that cannot be read is listed, so that its guest is not left locked in silence. */
        if (store_check_name(entry->d_name, NO_REASONS) == 0 && !file_is_absent(path.text) &&
            (store_read_json(path.text, &record, NO_REASONS) != 0 || json_object_get(record, "xml")))
            string_list_add(names, entry->d_name);
    }
    return names->failed ? -ENOMEM : 0;
}

int deployment_set(Deployment *deployment, const char *key, json_t *value) {
    return json_object_set_new(deployment->record, key, value) < 0 ? -ENOMEM : 0;
}

int deployment_save(const Deployment *deployment, Error *error) {
    return store_write_json(path_in(&deployment->directory, RECORD).text, deployment->record, error);
}

static int make_disk_key(const char *path, Error *error) {
    _cleanup_disk_key_ DiskKey key = {0};

    int r = random_bytes(key.bytes, sizeof(key.bytes), error);
    return r != 0 ? r : store_write(path, short_text("%s\n", HEX_OF(key.bytes)).text, 0400, error);
}

/* With -y, ssh-keygen writes the public half of a key that is there. */
static int make_ssh_key(const Deployment *deployment, Error *error) {
    Path private = path_in(&deployment->directory, SSH_KEY),
         public = path_in(&deployment->directory, SSH_KEY ".pub");
    _cleanup_(program_result_done) ProgramResult result = {0};
    bool is_new = file_is_absent(private.text);

    if (!is_new && !file_is_absent(public.text))
        return 0;

    int r = program_run(
        is_new ? WORDS("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "nsev", "-f", private.text)
               : WORDS("ssh-keygen", "-y", "-f", private.text),
        60, &result, error);
    if (r == 0 && result.status != 0)
        return fault(error, -EIO, "ssh-keygen says \"%s\"", program_last_line(&result));
    return r != 0 || is_new ? r : store_write(public.text, result.output, 0644, error);
}

int deployment_make_keys(const Deployment *deployment, Error *error) {
    Path path = path_in(&deployment->directory, DISK_KEY);

    if (file_is_absent(path.text) && member_is_true(deployment->record, "released"))
        return refuse(error, REFUSAL_NOT_FOUND,
                      "%s is missing, and only it opens the guest's data; restore it from your backup",
                      path.text);

    const char *directory = deployment->directory.text;
    int r = mkdir(directory, 0700) < 0 && errno != EEXIST ? -errno : file_sync_parent(directory);
    if (r < 0)
        return fault(error, r, "cannot make %s", directory);
    r = file_is_absent(path.text) ? make_disk_key(path.text, error) : 0;
    return r != 0 ? r : make_ssh_key(deployment, error);
}

int deployment_read_key(const Deployment *deployment, DiskKey *ret, Error *error) {
    Path path = path_in(&deployment->directory, DISK_KEY);
    _cleanup_blob_ Blob raw = {0}, key = {0};

    /* The decoder's own message would quote the key. */
    int r = blob_read_raw(path.text, BLOB_SIZE_MAX, &raw, error);
    if (r != 0)
        return r;
    if (blob_decode(path.text, raw.bytes, raw.size, &key, NO_REASONS) != 0 || key.size != sizeof(ret->bytes))
        return refuse(error, REFUSAL_INVALID, "%s is not 64 hexadecimal digits; restore it from your backup",
                      path.text);
    memcpy(ret->bytes, key.bytes, key.size);
    return 0;
}

Path deployment_file(const Deployment *deployment, const char *part) {
    return path_in(&deployment->directory, member_text(json_object_get(deployment->record, "files"), part));
}

void deployment_log(const Deployment *deployment, const char *format, ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format), *text = text_escape(raw);
    Path path = path_in(&deployment->directory, "decisions.log");
    _cleanup_close_ int fd = open(path.text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    char when[32];

    strftime(when, sizeof(when), "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    print_line(stderr, STYLE_PLAIN, "%s: %s", deployment->name, raw ? raw : "out of memory");
    if (fd < 0 || dprintf(fd, "%s %s\n", when, text ? text : "out of memory") < 0)
        print_line(stderr, STYLE_WARNING, "warning: cannot write %s: %s", path.text, strerror(errno));
}
