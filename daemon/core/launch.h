/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/lifecycle.h"
#include "daemon/core/task.h"

/* The steps that hooks, jobs and syncs share: admit a launch, count it, have QEMU confirm it, end it. */

/* Judges a checked domain against what every other guest holds now. A refusal is in the verdict. */
int launch_judge(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error);
/* Like launch_judge(), but returns a refusal as its result. */
int launch_admit(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error);

/* The claim of a domain that runs without having been admitted. `definition` may be NULL. */
Claim launch_describe_unadmitted(Core *core, const Domain *domain, const Domain *definition);

/* The call that asks the hypervisor to confirm a claim's protection, and the step that stores the answer. */
int launch_ask_confirmation(Task *task, const Guest *guest, Call *ret);
int launch_store_answer(Task *task, Guest *ret);

/* Refuses unless the guest is active and its current launch has that number. 0 matches any launch. */
int launch_check_present(Core *core, const Uuid *uuid, uint64_t number, Guest *ret, Error *error);

int launch_end(Core *core, const Uuid *uuid, Error *error);
/* Ends launches whose release hook has run, without waiting for libvirt. Returns whether there were any. */
bool launch_believe_releases(Core *core, const Uuid *only);
