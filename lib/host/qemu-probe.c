/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* libvirt's domain capabilities leave out most of this, and a libvirt before 10.5 does not know SNP. */

#include "lib/host/qemu-probe.h"

#include <sys/stat.h>

#include "lib/host/sysroot.h"

#define QEMU_TIMEOUT_SEC 20

#define COMMAND(id, name) "{\"id\": \"" id "\", \"execute\": \"" name "\"}\n"
#define HUMAN_COMMAND(id, line)                                     \
    "{\"id\": \"" id "\", \"execute\": \"human-monitor-command\", " \
    "\"arguments\": {\"command-line\": \"" line "\"}}\n"

/* The schema names every network and block driver, whether it was built or not. */
/* clang-format off */
static const char questions[] =
    COMMAND("start", "qmp_capabilities")
    COMMAND("version", "query-version")
    COMMAND("types", "qom-list-types")
    COMMAND("schema", "query-qmp-schema")
    HUMAN_COMMAND("networks", "netdev_add help")
    HUMAN_COMMAND("formats", "drive_add 0 format=help")
    COMMAND("end", "quit");
/* clang-format on */

#define FEATURE_SIGN(id, name, answer, word) {answer, word},
static const struct {
    const char *answer, *word;
} signs[] = {QEMU_FEATURES(FEATURE_SIGN)};

/* nsevd's unit forbids /dev/kvm, and memory that is both writable and executable. */
static char *ask(const char *sysroot, const char *emulator) {
    static const char script[] = "printf %s \"$1\" | \"$0\" -no-user-config -nodefaults -display none "
                                 "-machine none -accel tcg,split-wx=on,tb-size=1 -accel qtest -qmp stdio";

    return sysroot_run(sysroot, sysroot_path(emulator, ".qmp").text,
                       WORDS("sh", "-c", script, emulator, questions), QEMU_TIMEOUT_SEC);
}

static bool names_word(json_t *answer, const char *word) {
    json_t *item, *value;
    size_t i, j;

    if (json_is_string(answer))
        return text_find_word(json_string_value(answer), word);
    json_array_foreach (answer, i, item) {
        if (streq_ptr(json_string_value(json_object_get(item, "name")), word))
            return true;
        json_array_foreach (json_object_get(item, "values"), j, value)
            if (streq_ptr(json_string_value(value), word))
                return true;
    }
    return false;
}

static void read_answer(const char *id, json_t *answer, QemuFacts *qemu) {
    int major, minor, micro;

    if (streq(id, "version") && json_unpack(answer, "{s:{s:i, s:i, s:i}}", "qemu", "major", &major, "minor",
                                            &minor, "micro", &micro) == 0)
        qemu->version = VERSION_OF((uint8_t)major, (uint8_t)minor) + (uint8_t)micro;
    for (QemuFeature feature = 0; feature < _QEMU_FEATURE_MAX; feature++)
        if (streq(id, signs[feature].answer))
            qemu->features[feature] = support_if(names_word(answer, signs[feature].word));
}

QemuFacts qemu_probe(const char *sysroot, const char *emulator, const QemuFacts *earlier) {
    struct stat status;

    if (stat(sysroot_path(sysroot, emulator).text, &status) < 0)
        return (QemuFacts){0};
    if (earlier && earlier->version != 0 && earlier->installed == status.st_ctime)
        return *earlier;

    _cleanup_free_ char *output = ask(sysroot, emulator);
    QemuFacts qemu = {.installed = status.st_ctime};

    for (const char *line = output; line; line = text_next_line(line)) {
        _cleanup_json_ json_t *message = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        const char *id = json_string_value(json_object_get(message, "id"));
        json_t *answer = json_object_get(message, "return");

        if (id && answer)
            read_answer(id, answer, &qemu);
    }
    return qemu;
}
