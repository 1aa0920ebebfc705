/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/perf/exit-trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/common/output.h"
#include "lib/base/file.h"
#include "lib/host/sysroot.h"

#define INSTANCE_PREFIX "nsevctl-"
/* Room for some 400 vCPUs. */
#define TRIGGER "hist:keys=common_pid,exit_reason:size=8192"
#define VMX_BASIC_REASON 0xffff

/* Most exits of an encrypted guest are VMGEXITs. The last event gives their real reason. */
enum {
    EVENT_EXIT,
    EVENT_NESTED,
    EVENT_VMGEXIT
};
static const char *const events[] = {"kvm_exit", "kvm_nested_vmexit", "kvm_vmgexit_enter"};

static RootedPath event_file(const ExitTrace *trace, size_t event, const char *file) {
    char path[64];

    snprintf(path, sizeof(path), "/events/kvm/%s/%s", events[event], file);
    return sysroot_path(trace->directory, path);
}

/* An instance is left behind only after SIGKILL, but would then slow every exit until reboot. */
static void remove_abandoned(const char *instances) {
    _cleanup_(closedirp) DIR *directory = opendir(instances);
    int fd = directory ? dirfd(directory) : -1;

    for (struct dirent *entry; fd >= 0 && (entry = readdir(directory));) {
        const char *owner = startswith(entry->d_name, INSTANCE_PREFIX);
        uint64_t pid;

        if (owner && text_to_uint64(owner, 10, &pid) && pid > 0 && pid <= INT_MAX &&
            (pid == (uint64_t)getpid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH)))
            unlinkat(fd, entry->d_name, AT_REMOVEDIR);
    }
}

static bool is_intel(void) {
    return sysroot_has(NULL, "/sys/module/kvm_intel");
}

/* The event's format has Intel's table and then AMD's, with entries like { 0x040 + 14, "PF excp" }. */
static int read_names(ExitTrace *trace) {
    _cleanup_free_ char *format = sysroot_read(NULL, event_file(trace, EVENT_EXIT, "format").text);
    char *table = format ? strstr(format, "__print_symbolic") : NULL;

    if (table && !is_intel())
        table = strstr(table + 1, "__print_symbolic");
    if (!(trace->names = json_object()))
        return -ENOMEM;

    for (char *entry = table ? strchr(table, '{') : NULL, *end; entry;
         entry = startswith(end, "\" }, {") ? strchr(end, '{') : NULL) {
        uint32_t number = (uint32_t)strtoll(entry + 1, &end, 0);
        char key[16];

        if (startswith(end, " + "))
            number += (uint32_t)strtoll(end + 3, &end, 0);

        char *name = strchr(end, '"');
        if (!name || !(end = strchr(name + 1, '"')))
            break;
        name++;
        snprintf(key, sizeof(key), "%" PRIu32, number);
        if (json_object_set_new(trace->names, key, json_stringn(name, (size_t)(end - name))) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_trigger(const ExitTrace *trace, size_t event) {
    _cleanup_close_ int fd = open(event_file(trace, event, "trigger").text, O_WRONLY | O_APPEND | O_CLOEXEC);

    return fd < 0 || write(fd, TRIGGER, strlen(TRIGGER)) < 0 ? -errno : 0;
}

int exit_trace_start(ExitTrace *trace, Error *error) {
    const char *instances = sysroot_has(NULL, "/sys/kernel/tracing/instances")
                                ? "/sys/kernel/tracing/instances"
                                : "/sys/kernel/debug/tracing/instances";

    remove_abandoned(instances);
    snprintf(trace->directory, sizeof(trace->directory), "%s/" INSTANCE_PREFIX "%d", instances, getpid());

    int r = mkdir(trace->directory, 0700) < 0 ? -errno : 0;
    for (size_t event = 0; r == 0 && event < ELEMENTSOF(events); event++)
        r = add_trigger(trace, event);
    if (r == 0)
        r = read_names(trace);
    if (r == 0)
        return 0;
    exit_trace_done(trace);
    return fault(error, r, "cannot count at KVM's tracepoints, which needs tracefs and CONFIG_HIST_TRIGGERS");
}

void exit_trace_done(ExitTrace *trace) {
    if (*trace->directory)
        rmdir(trace->directory);
    json_decref(trace->names);
    *trace = (ExitTrace){0};
}

static int add_count(json_t *counts, const char *reason, json_int_t count) {
    json_int_t sum = json_integer_value(json_object_get(counts, reason)) + count;

    return json_object_set_new(counts, reason, json_integer(sum)) < 0 ? -ENOMEM : 0;
}

/* "{ common_pid:  1234, exit_reason:  123 } hitcount:  10" */
static int add_entry(const ExitTrace *trace, size_t event, const char *line, json_t *threads) {
    const char *thread = strstr(line, "common_pid:"), *reason = strstr(line, "exit_reason:"),
               *hits = strstr(line, "hitcount:");
    char key[32], name[96];

    if (!thread || !reason || !hits)
        return 0;
    snprintf(key, sizeof(key), "%llu", strtoull(strchr(thread, ':') + 1, NULL, 10));

    json_t *guest = json_object_get(threads, key),
           *counts = json_object_get(guest, event == EVENT_NESTED ? "nested" : "reasons");
    uint32_t number =
        (uint32_t)strtoull(strchr(reason, ':') + 1, NULL, 10) & (is_intel() ? VMX_BASIC_REASON : UINT32_MAX);
    json_int_t count = strtoll(strchr(hits, ':') + 1, NULL, 10);
    if (!guest)
        return 0;

    snprintf(key, sizeof(key), "%" PRIu32, number);
    const char *known = member_text(trace->names, key), *prefix = event == EVENT_VMGEXIT ? "vmgexit/" : "";
    if (*known)
        snprintf(name, sizeof(name), "%s%s", prefix,
                 startswith(known, "vmgexit_") ? known + strlen("vmgexit_") : known);
    else
        snprintf(name, sizeof(name), "%s0x%" PRIx32, prefix, number);

    int r = add_count(counts, name, count);
    return r == 0 && event == EVENT_VMGEXIT ? add_count(counts, "vmgexit", -count) : r;
}

int exit_trace_read(const ExitTrace *trace, json_t *threads, bool *ret_dropped, Error *error) {
    for (size_t event = 0; event < ELEMENTSOF(events); event++) {
        _cleanup_free_ char *text = NULL;

        int r = file_read_all(event_file(trace, event, "hist").text, 16 * MIB, &text);
        if (r < 0)
            return fault(error, r, "cannot read the counts of %s", events[event]);
        *ret_dropped |= !strstr(text, "Dropped: 0");
        for (char *rest = text, *line; r == 0 && (line = strsep(&rest, "\n"));)
            r = *line == '{' ? add_entry(trace, event, line, threads) : 0;
        if (r != 0)
            return r;
    }
    return 0;
}
