/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/host/exposition.h"

void write_prometheus(Export *export);
