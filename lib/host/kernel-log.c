/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/kernel-log.h"

#include <sys/klog.h>

#include "lib/base/text.h"

#define SYSLOG_READ_ALL 3
#define LOG_SIZE (4 << 20)

/* After "<6>[    1.500000][    T1] ". NULL for a level above 7, which is a program's and not the kernel's. */
static const char *kernels_words(const char *line) {
    if (line[0] != '<' || line[1] < '0' || line[1] > '7' || line[2] != '>')
        return NULL;
    for (line += 3; *line == '[' && strchr(line, ']');)
        line = strchr(line, ']') + 1;
    return line + (*line == ' ');
}

/* The kernel repeats its command line, which may hold anything, and audits other programs' arguments. */
static bool is_about_sev(const char *line) {
    const char *words = kernels_words(line);

    return words_start(WORDS("SEV", "sev-", "kvm", "ccp", "AMD-Vi", "Memory Encryption"), words) &&
           !strcasestr(words, "command line");
}

void kernel_log_select(char *log, StringList *lines) {
    _cleanup_(string_list_done) StringList all = {0};

    for (char *line; (line = strsep(&log, "\n"));)
        if (is_about_sev(line))
            string_list_add(&all, line);
    for (size_t i = 0; i < all.count; i++)
        if (i < KERNEL_LOG_LINES_MAX / 2 || all.count - i <= KERNEL_LOG_LINES_MAX / 2)
            string_list_say(lines, "%s", all.items[i]);
    lines->failed |= all.failed;
}

void kernel_log_read(StringList *lines) {
    _cleanup_free_ char *log = calloc(1, LOG_SIZE + 1);

    if (log && klogctl(SYSLOG_READ_ALL, log, LOG_SIZE) > 0)
        kernel_log_select(log, lines);
    lines->failed |= !log;
}
