/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <syslog.h>

#include "policy/admission.h"

/* The guest that a line is about. In the journal these are fields, and any may be NULL. */
typedef struct LogSubject {
    const char *uuid;
    const char *name;
    const char *event;
} LogSubject;

#define LOG_GUEST(guest) ((LogSubject){(guest)->uuid.text, (guest)->name, NULL})
#define LOG_UUID(id) ((LogSubject){(id)->text, NULL, NULL})

/* Logs one line, even if the arguments hold newlines. It uses the journal if stderr is the journal. */
void log_about(int priority, LogSubject subject, const char *format, ...) _printf_(3, 4);
/* The same, followed by the reasons for a result. */
void log_result_about(int priority, LogSubject subject, const Error *error, int r, const char *format, ...)
    _printf_(5, 6);

void log_rendering(const Domain *domain, const Admission *admission);

#define log_result(priority, ...) log_result_about((priority), (LogSubject){0}, __VA_ARGS__)
#define log_info(...) log_about(LOG_INFO, (LogSubject){0}, __VA_ARGS__)
#define log_warning(...) log_about(LOG_WARNING, (LogSubject){0}, __VA_ARGS__)
