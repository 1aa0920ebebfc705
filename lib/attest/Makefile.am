# SPDX-License-Identifier: LGPL-2.1-or-later

libattest_a_SOURCES = \
	lib/attest/checks.c lib/attest/checks.h \
	lib/attest/demands.c lib/attest/demands.h \
	lib/attest/digest.c lib/attest/digest.h \
	lib/attest/document.c lib/attest/document.h \
	lib/attest/endorsement.c lib/attest/endorsement.h \
	lib/attest/evidence-check.c lib/attest/evidence-check.h \
	lib/attest/evidence.c lib/attest/evidence.h \
	lib/attest/expectation.c lib/attest/expectation.h \
	lib/attest/kds.c lib/attest/kds.h \
	lib/attest/launch-inputs.c lib/attest/launch-inputs.h \
	lib/attest/launch-plan.c lib/attest/launch-plan.h \
	lib/attest/platform.c lib/attest/platform.h \
	lib/attest/secret.c lib/attest/secret.h \
	lib/attest/session.c lib/attest/session.h \
	lib/attest/sev-certificate.c lib/attest/sev-certificate.h \
	lib/attest/trustee.c lib/attest/trustee.h \
	lib/attest/unlock.c lib/attest/unlock.h \
	lib/attest/verify.c lib/attest/verify.h
