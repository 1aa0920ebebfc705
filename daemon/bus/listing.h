/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* The methods that go through every guest. They do so a few at a time, so that no hook has to wait for them.
 */
int method_list(BusRequest *request);
int method_list_page(BusRequest *request);
int method_count_guests(BusRequest *request);
