/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-console.h"

#include <fcntl.h>
#include <sys/file.h>

#include "daemon/core/runtime-check.h"

typedef struct Console {
    Job job;
    int fd;
} Console;

static int on_holder_known(Task *task) {
    if (!task->inquiry.yes)
        return refuse(&task->error, REFUSAL_BUSY, "the guest's console has just changed; try again");
    /* The lock goes with the descriptor, and so lasts until the caller closes that. */
    if (flock(((Console *)task)->fd, LOCK_EX | LOCK_NB) < 0)
        return refuse(&task->error, REFUSAL_BUSY,
                      "the guest's console is open already; leave it there first");
    return job_settle(task);
}

static const char *find_terminal(const Domain *live) {
    const xmlNode *console = xml_find(live->root, "devices/console");
    const char *path = xml_attribute(xml_find(console, "source"), "path"),
               *number = path ? startswith(path, "/dev/pts/") : NULL;

    return xml_attribute_is(console, "type", "pty") && !isempty(number) &&
                   text_consists_of(number, "0123456789")
               ? path
               : NULL;
}

static int on_inspected(Task *task) {
    Console *console = (Console *)task;
    const DomainInfo *info = &task->info;

    int r = task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&console->job);
    if (r != 0)
        return r;
    if (!info->live.domain || (info->state != DOMAIN_RUNNING && info->state != DOMAIN_PAUSED))
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest is not running; start it, with --paused to see all of its boot");

    const char *path = find_terminal(info->live.domain);
    if (!path)
        return refuse(
            &task->error, REFUSAL_UNFIT,
            "the guest's first console is not of type 'pty'; give it <console type='pty'/>, and start "
            "it again");
    if ((console->fd = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return fault(&task->error, -errno, "cannot open the guest's console %s", path);

    /*
     * If QEMU had just exited, this could be anybody's terminal. Its number is not reused while we have it
     * open, so it is the guest's if QEMU has that number now.
     */
    return task_inquire(task, target_hypervisor(task->core->target)->holds_terminal,
                        (Inquiry){.terminal = path}, on_holder_known);
}

static int begin(Task *task) {
    int r = runtime_check_refuse_stuck(task);

    return r != 0 ? r : task_inspect(task, on_inspected);
}

static void console_free(Task *task) {
    closep(&((Console *)task)->fd);
    job_free(task);
}

static const TaskType console_type = {JOB_TYPE(Console, begin), .free = console_free, .yields_to_force = true,
                                      .yields_to_relaunch = true};

int job_open_console(Core *core, JobOrder *order, Error *error) {
    return job_submit(core, &console_type, "console", order, &(Console){.fd = -1}, error);
}

int job_console_fd(const Job *job) {
    return ((const Console *)job)->fd;
}
