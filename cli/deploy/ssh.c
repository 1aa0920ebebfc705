/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/ssh.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/input.h"

#define CONFIG "ssh_config"
#define KNOWN_HOSTS "known_hosts"
/* They have to fit in one message to the guest. */
#define KEYS_SIZE_MAX 16384

static int add_public_keys(const char *path, StringList *keys, Error *error) {
    _cleanup_free_ char *text = NULL;
    size_t count = keys->count;
    unsigned number = 0;

    int r = input_read(path, &text, error);
    if (r != 0)
        return r;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        number++;
        if (!*(line = text_trim(line)) || *line == '#')
            continue;

        const char *type = strsep(&line, " \t");
        char *data = line ? text_trim(line) : "";
        if (!words_start(WORDS("ssh-", "ecdsa-", "sk-"), type) || !startswith(data, "AAAA") ||
            !text_consists_of(data = strsep(&data, " \t"), BASE64_DIGITS "="))
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: this is not an OpenSSH public key; give a file such as id_ed25519.pub",
                          path, number);
        string_list_addf(keys, "%s %s\n", type, data);
    }
    return keys->count > count ? 0 : refuse(error, REFUSAL_INVALID, "%s has no key; give another file", path);
}

int ssh_read_public_keys(const Deployment *deployment, const StringList *files, char **ret, Error *error) {
    _cleanup_(string_list_done) StringList keys = {0};

    int r = add_public_keys(path_in(&deployment->directory, SSH_KEY ".pub").text, &keys, error);
    FOREACH_STRING (path, files)
        keep_first(&r, add_public_keys(*path, &keys, error));
    if (r != 0 || !(*ret = string_list_join(&keys, "")))
        return r != 0 ? r : -ENOMEM;
    if (strlen(*ret) > KEYS_SIZE_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "the SSH keys come to over 16 KiB; put the rest in the image, with --files");
    return 0;
}

/* ssh goes by the account's home, and not by $HOME. A missing file reads as an empty one. */
static int read_config(Path *ret_directory, char **ret_text, Error *error) {
    const struct passwd *account = getpwuid(getuid());

    if (!account)
        return refuse(error, REFUSAL_INVALID, "your user ID has no account, which ssh needs");
    snprintf(ret_directory->text, sizeof(ret_directory->text), "%s/.ssh", account->pw_dir);

    int r = file_read_all(path_in(ret_directory, "config").text, INPUT_SIZE_MAX, ret_text);
    if (r == -ENOENT)
        r = (*ret_text = strdup("")) ? 0 : -ENOMEM;
    return r < 0 ? fault(error, r, "cannot read %s/config", ret_directory->text) : 0;
}

int ssh_check_name(const char *name, const char *host, Error *error) {
    const char *at = strrchr(host, '@'), *after = startswith(at ? at + 1 : host, name);
    _cleanup_free_ char *text = NULL;
    Path directory;

    if (after && (!*after || *after == ':'))
        return refuse(error, REFUSAL_INVALID,
                      "%s is the name of the host; name the guest otherwise, and give --image", name);

    int r = read_config(&directory, &text, error);
    for (char *rest = text, *line; r == 0 && (line = strsep(&rest, "\n"));) {
        line += strspn(line, WHITESPACE);
        if (strcasecmp(strsep(&line, WHITESPACE "="), "host") != 0)
            continue;
        for (const char *word; (word = strsep(&line, WHITESPACE "=\"")) && *word != '#';)
            if (streq(word, name))
                return refuse(
                    error, REFUSAL_CONFLICT,
                    "%s/config has a Host %s already; remove it, or name the guest otherwise and give --image",
                    directory.text, name);
    }
    return r;
}

/* At the top, as ssh takes the first value of each setting. */
static int include_deployments(Error *error) {
    _cleanup_free_ char *text = NULL;
    struct stat status = {.st_mode = 0600};
    Path directory, guests;

    int r = store_open(STORE_GUESTS, &guests, error);
    if (r != 0 || (r = read_config(&directory, &text, error)) != 0)
        return r;

    _cleanup_free_ char *line = text_format("Include \"%s/*/" CONFIG "\"", guests.text);
    if (!line || strstr(text, line))
        return line ? 0 : -ENOMEM;

    /* The file may be a link into a repository of such files. */
    Path path = path_in(&directory, "config");
    _cleanup_free_ char *real = realpath(path.text, NULL), *longer = text_format("%s\n%s", line, text);
    mkdir(directory.text, 0700);
    stat(path.text, &status);
    r = longer ? store_write(real ? real : path.text, longer, status.st_mode & 0777, error) : -ENOMEM;
    if (r != 0)
        error_add(error, "put this line at the top of that file yourself: %s", line);
    return r;
}

/* The guest keeps its key with its data, so a new one may mean that the host has swapped the disk. */
static int check_unchanged(const Deployment *deployment, const char *data, Error *error) {
    Path path = path_in(&deployment->directory, KNOWN_HOSTS);
    _cleanup_free_ char *pinned = NULL;

    if (file_read_all(path.text, INPUT_SIZE_MAX, &pinned) != -ENOENT && !text_find_word(pinned, data))
        return refuse(
            error, REFUSAL_UNVERIFIED,
            "the guest has another SSH host key than before, so it may have another data disk; if you "
            "have replaced that key yourself, remove %s",
            path.text);
    return 0;
}

int ssh_pin(const Deployment *deployment, const char *host_key, const char *address, const char *host,
            Error *error) {
    const char *data = startswith(host_key, "ssh-ed25519 "), *directory = deployment->directory.text;

    if (!data || !*data || !text_consists_of(data, BASE64_DIGITS "="))
        return refuse(error, REFUSAL_INVALID, "the guest's SSH host key is not an Ed25519 key");
    if (inet_pton(AF_INET, address, &(struct in_addr){0}) != 1)
        return refuse(error, REFUSAL_INVALID, "the host gives \"%.40s\" as the guest's address", address);

    _cleanup_free_ char *known = text_format("%s %s\n", deployment->name, host_key);
    _cleanup_free_ char *config =
        text_format("# nsevctl writes this anew whenever it has attested the guest.\n"
                    "Host %s\n"
                    "    HostName %s\n"
                    "    Port 22\n"
                    "    ProxyJump %s\n"
                    "    User root\n"
                    "    IdentityFile \"%s/" SSH_KEY "\"\n"
                    "    IdentitiesOnly yes\n"
                    "    HostKeyAlias %s\n"
                    "    UserKnownHostsFile \"%s/" KNOWN_HOSTS "\"\n"
                    "    GlobalKnownHostsFile none\n"
                    "    KnownHostsCommand none\n"
                    "    VerifyHostKeyDNS no\n"
                    "    NoHostAuthenticationForLocalhost no\n"
                    "    UpdateHostKeys no\n"
                    "    StrictHostKeyChecking yes\n"
                    "    ControlPath none\n",
                    deployment->name, address, host, directory, deployment->name, directory);

    Path path = path_in(&deployment->directory, CONFIG);
    bool is_first = file_is_absent(path.text);

    int r = known && config ? check_unchanged(deployment, data, error) : -ENOMEM;
    if (r == 0 && is_first)
        r = include_deployments(error);
    if (r == 0)
        r = store_write(path_in(&deployment->directory, KNOWN_HOSTS).text, known, 0600, error);
    return r != 0 ? r : store_write(path.text, config, 0600, error);
}

void ssh_forget_address(const Deployment *deployment) {
    unlink(path_in(&deployment->directory, CONFIG).text);
}
