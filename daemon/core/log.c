/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "lib/base/text.h"

#define FIELDS_MAX 6

/* Compares JOURNAL_STREAM with stderr, as a process inherits that variable even if stderr is redirected. */
static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return streq(stream, ours);
}

static void add_field(StringList *fields, const char *name, const char *value) {
    if (!isempty(value))
        string_list_say(fields, "%s=%s", name, value);
}

static bool send_to_journal(int priority, LogSubject subject, const char *line) {
    _cleanup_(string_list_done) StringList fields = {0};
    struct iovec parts[FIELDS_MAX];

    string_list_addf(&fields, "PRIORITY=%d", priority);
    string_list_addf(&fields, "MESSAGE=%s", line);
    add_field(&fields, "SYSLOG_IDENTIFIER", "nsevd");
    add_field(&fields, "NSEV_GUEST_UUID", subject.uuid);
    add_field(&fields, "NSEV_GUEST_NAME", subject.name);
    add_field(&fields, "NSEV_EVENT", subject.event);
    for (size_t i = 0; i < fields.count; i++)
        parts[i] = (struct iovec){fields.items[i], strlen(fields.items[i])};
    return !fields.failed && sd_journal_sendv(parts, (int)fields.count) >= 0;
}

void log_about(int priority, LogSubject subject, const char *format, ...) {
    const char *guest = !isempty(subject.name) ? subject.name : subject.uuid;
    _cleanup_free_ char *message = TEXT_FORMAT_REST(format);
    _cleanup_free_ char *raw =
        message && !isempty(guest) ? text_format("guest %s: %s", guest, message) : TAKE_PTR(message);
    _cleanup_free_ char *line = raw ? text_escape(raw) : NULL;
    if (!line || !stderr_is_journal() || !send_to_journal(priority, subject, line))
        fprintf(stderr, "nsevd: %s\n", line ? line : format);
}

void log_result_about(int priority, LogSubject subject, const Error *error, int r, const char *format, ...) {
    _cleanup_free_ char *reasons = error_text(error, r, "; "), *context = TEXT_FORMAT_REST(format);

    log_about(priority, subject, "%s: %s", context ? context : format, reasons ? reasons : "out of memory");
}

void log_rendering(const Domain *domain, const Admission *admission) {
    FOREACH_STRING (change, &admission->rendering.changes)
        log_about(LOG_INFO, LOG_GUEST(domain), "%s", *change);
    FOREACH_STRING (warning, &admission->verdict.warnings)
        log_about(LOG_WARNING, LOG_GUEST(domain), "%s", *warning);
}
