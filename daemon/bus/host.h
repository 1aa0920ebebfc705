/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* The methods that act on the host as a whole, or ask what would happen to it. */
int method_cordon(BusRequest *request);
int method_drain(BusRequest *request);
int method_reload(BusRequest *request);
int method_reconcile(BusRequest *request);
int method_forecast(BusRequest *request);
int method_try_policy(BusRequest *request);
int method_list_domains(BusRequest *request);
