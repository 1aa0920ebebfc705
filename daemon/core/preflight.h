/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* What would happen at a guest's next launch, or under another policy. Nothing here changes anything. */

typedef struct Preflight {
    Error refusal; /* empty if the guest would be admitted on an empty host */
    StringList unseen_files;
    StringList changed_inputs; /* measured inputs that have changed since the last launch */
} Preflight;

typedef void (*PreflightHandler)(void *userdata, int result, const Error *error, const Preflight *preflight);
int preflight_launch(Core *core, const Uuid *uuid, PreflightHandler done, void *userdata);

typedef void (*RefusalVisitor)(const Guest *guest, const Verdict *verdict, void *userdata);
/* Visits the running and reserved guests that the policy would refuse as they are. */
int preflight_policy(Core *core, const Policy *policy, RefusalVisitor visit, void *userdata, Error *error);
