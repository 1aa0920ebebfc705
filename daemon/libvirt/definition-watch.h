/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* libvirt sends no event for some edits of a definition, so nsevd also watches libvirt's files. */
int definition_watch_start(Core *core, ev_io *watcher, Error *error);
/* The directory may not be there until libvirtd has run. */
void definition_watch_renew(ev_io *watcher);
void definition_watch_stop(Core *core, ev_io *watcher);
