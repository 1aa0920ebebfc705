/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/lifecycle.h"
#include "daemon/core/task.h"

/* What hooks, jobs and syncs all do about a launch: admit it, count it, have QEMU confirm it, and end it. */

/* Judges a checked domain against what every other guest holds now. A refusal is in the verdict. */
int launch_judge(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error);
/* The same, but it is the result. */
int launch_admit(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error);

/* The claim of a domain that runs without having been admitted. `definition` may be NULL. */
Claim launch_describe_unadmitted(Core *core, const Domain *domain, const Domain *definition);

/* The call that asks QEMU to confirm a claim's protection, and the step that stores the answer. */
Call launch_confirmation_call(Task *task, const Guest *guest);
int launch_store_answer(Task *task, Guest *ret);

/* Refuses unless the guest is active, and in that launch; 0 stands for any. */
int launch_check_present(Core *core, const Uuid *uuid, uint64_t number, Guest *ret, Error *error);

int launch_end(Core *core, const Uuid *uuid, Error *error);
/* Acts on the releases, of one domain or of all, that libvirt has yet to confirm. Returns whether it did. */
bool launch_believe_releases(Core *core, const Uuid *only);
