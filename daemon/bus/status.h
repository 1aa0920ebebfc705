/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* The methods that describe a guest, the pools and the event log. */
int method_show(BusRequest *request);
int method_get_guest(BusRequest *request);
int method_explain(BusRequest *request);
int method_capacity(BusRequest *request);
int method_events(BusRequest *request);
int method_get_job(BusRequest *request);
