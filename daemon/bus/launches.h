/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* The host's side of attestation. */
int method_get_platform(BusRequest *request);
int method_get_launch(BusRequest *request);
int method_get_evidence(BusRequest *request);
int method_inject_secret(BusRequest *request);
int method_resume(BusRequest *request);
