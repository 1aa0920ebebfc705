/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/perf/exit-trace.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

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
    return sysroot_path(trace->directory, short_text("/events/kvm/%s/%s", events[event], file).text);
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
    trace->names = json_object();

    for (char *entry = table ? strchr(table, '{') : NULL, *end; entry;
         entry = startswith(end, "\" }, {") ? strchr(end, '{') : NULL) {
        uint32_t number = (uint32_t)strtoll(entry + 1, &end, 0);

        if (startswith(end, " + "))
            number += (uint32_t)strtoll(end + 3, &end, 0);

        char *name = strchr(end, '"');
        if (!name || !(end = strchr(name + 1, '"')))
            break;
        json_build_member(&trace->names, short_text("%" PRIu32, number).text,
                          json_stringn(name + 1, (size_t)(end - name - 1)));
    }
    return trace->names ? 0 : -ENOMEM;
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
    char thread[16], reason[24], hits[24];

    if (sscanf(line, "{ common_pid: %15[0-9], exit_reason: %23[0-9] } hitcount: %23[0-9]", thread, reason,
               hits) != 3)
        return 0;

    json_t *counts =
        json_object_get(json_object_get(threads, thread), event == EVENT_NESTED ? "nested" : "reasons");
    uint32_t number = (uint32_t)strtoull(reason, NULL, 10) & (is_intel() ? VMX_BASIC_REASON : UINT32_MAX);
    json_int_t count = strtoll(hits, NULL, 10);
    if (!counts)
        return 0;

    const char *known = member_text(trace->names, short_text("%" PRIu32, number).text),
               *prefix = event == EVENT_VMGEXIT ? "vmgexit/" : "";
    const char *bare = startswith(known, "vmgexit_");
    ShortText name =
        *known ? short_text("%s%s", prefix, bare ? bare : known) : short_text("%s0x%" PRIx32, prefix, number);

    int r = add_count(counts, name.text, count);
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
