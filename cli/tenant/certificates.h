/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/attest/endorsement.h"
#include "lib/attest/platform.h"

/* Finds the certificates that link a processor's key to AMD: in files, the cache or AMD's key service. */

/* A group, and two options: --cert, which is in it, and --crl, which only SNP has. */
extern Option certificate_options, cert_option, crl_option;

int kds_from_options(Kds *ret, Error *error);
/* These add the files that the options name, for SNP and for SEV and SEV-ES. */
int endorsement_from_options(Endorsement *endorsement, Error *error);
int platform_from_options(Platform *platform, Error *error);
