/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-autostart.h"

typedef struct Autostart {
    Job job;
    bool enable;
} Autostart;

static int on_inspected(Task *task) {
    Autostart *autostart = (Autostart *)task;

    int r = task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&autostart->job);
    return r != 0 ? r
                  : task_call(task, (Call){.verb = VERB_SET_AUTOSTART, .autostart = autostart->enable},
                              job_settle);
}

static int begin(Task *task) {
    return task_inspect(task, on_inspected);
}

static const TaskType autostart_type = {JOB_TYPE(Autostart, begin), .free = job_free,
                                        .yields_to_relaunch = true};

int job_set_autostart(Core *core, JobOrder *order, bool enable, Error *error) {
    return job_submit(core, &autostart_type, "autostart", order, &(Autostart){.enable = enable}, error);
}
