/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"
#include "daemon/core/job.h"

/* The methods that plan, make, start and end guests. */
int method_plan(BusRequest *request);
int method_render(BusRequest *request);
int method_define(BusRequest *request);
int method_create(BusRequest *request);
int method_create_paused(BusRequest *request);
int method_reserve(BusRequest *request);
int method_renew(BusRequest *request);
int method_start(BusRequest *request);
int method_start_paused(BusRequest *request);
int method_queue_start(BusRequest *request);
int method_stop(BusRequest *request);
int method_queue_stop(BusRequest *request);
int method_delete(BusRequest *request);
int method_adopt(BusRequest *request);
int method_disown(BusRequest *request);

/* The guest that the call names, which has to be the caller's. */
int find_own_guest(BusRequest *request, bool strictly, Guest *ret);
/* The order of a job whose end answers the request. The guest may be NULL. */
JobOrder order_for(BusRequest *request, const Guest *guest);
