/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/perf/exit-meter.h"

#include <fcntl.h>

#include "cli/common/describe.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/uuid.h"
#include "lib/host/sysroot.h"

#define KVM_DEBUGFS "/sys/kernel/debug/kvm"

/* They overlap and leave some out, so they do not add up to all exits. */
static const char *const reason_counters[] = {"io_exits",   "mmio_exits",       "halt_exits",
                                              "irq_exits",  "irq_window_exits", "nmi_window_exits",
                                              "hypercalls", "pf_taken"};

int exit_meter_start(ExitMeter *meter, Error *error) {
    _cleanup_close_ int fd = open(KVM_DEBUGFS "/exits", O_RDONLY | O_CLOEXEC);
    _cleanup_(error_done) Error untraced = {0};

    if (fd < 0 && errno == EACCES)
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "only root may read KVM's counters; run this as root");
    if (fd < 0)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "this machine has no exit counters (" KVM_DEBUGFS
                      ": %s); they need KVM, debugfs mounted there, "
                      "and a kernel that is not locked down",
                      strerror(errno));

    if (exit_trace_start(&meter->trace, &untraced) != 0) {
        string_list_extend(&meter->warnings, &untraced.reasons);
        string_list_add(&meter->warnings, "the reasons are KVM's counters, which do not add up to all exits");
    }
    return 0;
}

void exit_meter_done(ExitMeter *meter) {
    exit_trace_done(&meter->trace);
    string_list_done(&meter->warnings);
}

const char *exit_meter_source(const ExitMeter *meter) {
    return *meter->trace.directory ? "tracepoints" : "counters";
}

/* "guest=NAME,debug-threads=on" or "NAME", where two commas stand for one. */
static char *parse_name(char *value) {
    char *name = startswith(value, "guest=") ? value + strlen("guest=") : value, *out = name;

    for (const char *in = name; *in && (*in != ',' || in[1] == ','); in++) {
        in += *in == ',';
        *out++ = *in;
    }
    *out = '\0';
    return text_escape(name);
}

static json_t *identify(uint64_t pid) {
    _cleanup_close_ int fd = open(short_text("/proc/%" PRIu64 "/cmdline", pid).text, O_RDONLY | O_CLOEXEC);
    _cleanup_free_ char *words = NULL, *name = NULL;
    const char *previous = "";
    Uuid uuid = {0};
    size_t size = 0;

    if (fd >= 0 && fd_read_all(fd, 4 * MIB, &words, &size) < 0)
        size = 0;
    for (char *word = words, *next; word && word < words + size; previous = word, word = next) {
        next = word + strlen(word) + 1;
        if (streq(previous, "-name") && !name)
            name = parse_name(word);
        if (streq(previous, "-uuid"))
            uuid_parse(word, &uuid);
    }
    return json_pack("{s:o, s:s, s:I, s:{}, s:{}}", "name",
                     name ? json_string(name) : json_sprintf("process %" PRIu64, pid), "uuid", uuid.text,
                     "pid", (json_int_t)pid, "reasons", "nested");
}

static int add_threads(uint64_t pid, json_t *guest, json_t *threads) {
    _cleanup_(closedirp) DIR *tasks = opendir(short_text("/proc/%" PRIu64 "/task", pid).text);

    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        if (json_object_set(threads, entry->d_name, guest) < 0)
            return -ENOMEM;
    return 0;
}

static json_t *read_counter(const char *vm, const char *counter) {
    uint64_t count = sysroot_read_number(KVM_DEBUGFS, short_text("/%s/%s", vm, counter).text, 10);

    return count > INT64_MAX ? NULL : json_integer((json_int_t)count);
}

/* `vm` is a directory such as "1234-15". One that goes away meanwhile is left out. */
static int add_guest(const ExitMeter *meter, const char *vm, json_t *guests, json_t *threads) {
    char *end;
    uint64_t pid = strtoull(vm, &end, 10);
    _cleanup_json_ json_t *exits = *end == '-' ? read_counter(vm, "exits") : NULL,
                          *guest = exits ? identify(pid) : NULL;

    if (!exits)
        return 0;
    if (json_object_set(guest, "exits", exits) < 0 ||
        json_object_set_new(guest, "time_usec", json_integer((json_int_t)clock_usec(CLOCK_MONOTONIC))) < 0 ||
        json_array_append(guests, guest) < 0)
        return -ENOMEM;
    if (*meter->trace.directory)
        return add_threads(pid, guest, threads);

    for (size_t i = 0; i < ELEMENTSOF(reason_counters); i++)
        json_object_set_new(json_object_get(guest, "reasons"), reason_counters[i],
                            read_counter(vm, reason_counters[i]));
    return 0;
}

int exit_meter_sample(ExitMeter *meter, json_t **ret, Error *error) {
    _cleanup_json_ json_t *guests = json_array(), *threads = json_object();
    _cleanup_(closedirp) DIR *directory = opendir(KVM_DEBUGFS);
    bool dropped = false;
    int r = 0;

    if (!directory)
        return fault(error, -errno, "cannot list " KVM_DEBUGFS);
    for (struct dirent *entry; r == 0 && (entry = readdir(directory));)
        r = add_guest(meter, entry->d_name, guests, threads);
    if (r == 0 && *meter->trace.directory)
        r = exit_trace_read(&meter->trace, threads, &dropped, error);
    if (dropped)
        string_list_say(&meter->warnings,
                        "there are too many vCPUs to count every reason; the totals are right");
    if (r == 0)
        *ret = TAKE_PTR(guests);
    return r;
}

json_t *exit_sample_find(json_t *sample, const char *wanted) {
    json_t *by_number = NULL;
    uint64_t pid;

    FOREACH_ELEMENT (guest, sample) {
        if (guest_is_named(guest, wanted))
            return guest;
        if (text_to_uint64(wanted, 10, &pid) && pid == member_number(guest, "pid"))
            by_number = guest;
    }
    return by_number;
}

static json_int_t growth(json_t *before, json_t *after, const char *key) {
    return (json_int_t)(member_number(after, key) - member_number(before, key));
}

json_t *exits_between(json_t *before, json_t *after) {
    double seconds = (double)MAX_OF(growth(before, after, "time_usec"), 1) / 1e6;
    json_int_t total = growth(before, after, "exits");
    _cleanup_json_ json_t *reasons = json_array();
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(after, "reasons"), name, value) {
        json_int_t count =
                       growth(json_object_get(before, "reasons"), json_object_get(after, "reasons"), name),
                   nested = growth(json_object_get(before, "nested"), json_object_get(after, "nested"), name);
        size_t place = 0;

        while (place < json_array_size(reasons) &&
               (json_int_t)member_number(json_array_get(reasons, place), "exits") >= count)
            place++;
        /* The events are read one after another, so one can be ahead of another. */
        if (count > 0 && json_array_insert_new(reasons, place,
                                               json_pack("{s:s, s:I, s:f, s:I}", "reason", name, "exits",
                                                         count, "exits_per_sec", (double)count / seconds,
                                                         "nested", MIN_OF(nested, count))) < 0)
            return NULL;
    }
    /* clang-format off */
    return json_pack("{s:O, s:O, s:O, s:f, s:I, s:f, s:O}",
                     "name", json_object_get(after, "name"),
                     "uuid", json_object_get(after, "uuid"),
                     "pid", json_object_get(after, "pid"),
                     "seconds", seconds,
                     "exits", total,
                     "exits_per_sec", (double)total / seconds,
                     "reasons", reasons);
    /* clang-format on */
}
