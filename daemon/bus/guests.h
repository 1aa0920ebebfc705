/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"
#include "daemon/core/job.h"

/* The methods that plan, make, start and end guests. */
int method_plan(BusRequest *request);
int method_create(BusRequest *request);
int method_reserve(BusRequest *request);
int method_renew(BusRequest *request);
int method_start(BusRequest *request);
int method_stop(BusRequest *request);
int method_delete(BusRequest *request);
int method_adopt(BusRequest *request);

/* The order of a job for the request's guest. Unless it is queued, its end answers the request. */
JobOrder order_for(BusRequest *request);
