/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/rendering.h"

/* What the steps of rendering share. */

typedef struct Render {
    Domain *domain;
    xmlNode *root;
    xmlNode *guest;
    const Target *target;
    Choice choice;
    bool measured;
    Rendering *out;
} Render;

#define changed(render, ...) string_list_say(&(render)->out->changes, __VA_ARGS__)

void render_firmware(Render *render);
void render_defaults(Render *render);
