# SPDX-License-Identifier: LGPL-2.1-or-later

libnsev_a_SOURCES += \
	lib/attest/blob.c lib/attest/blob.h \
	lib/attest/bundle.c lib/attest/bundle.h \
	lib/attest/bytes.h \
	lib/attest/cache.c lib/attest/cache.h \
	lib/attest/certificate.c lib/attest/certificate.h \
	lib/attest/checks.c lib/attest/checks.h \
	lib/attest/crypto.c lib/attest/crypto.h \
	lib/attest/demands.c lib/attest/demands.h \
	lib/attest/digest.c lib/attest/digest.h \
	lib/attest/document.c lib/attest/document.h \
	lib/attest/endorsement.c lib/attest/endorsement.h \
	lib/attest/evidence-check.c lib/attest/evidence-check.h \
	lib/attest/evidence.c lib/attest/evidence.h \
	lib/attest/expectation.c lib/attest/expectation.h \
	lib/attest/firmware-holes.c lib/attest/firmware-holes.h \
	lib/attest/firmware.c lib/attest/firmware.h \
	lib/attest/guest-device.c lib/attest/guest-device.h \
	lib/attest/http.c lib/attest/http.h \
	lib/attest/id-block.c lib/attest/id-block.h \
	lib/attest/kds.c lib/attest/kds.h \
	lib/attest/launch-inputs.c lib/attest/launch-inputs.h \
	lib/attest/launch-plan.c lib/attest/launch-plan.h \
	lib/attest/platform.c lib/attest/platform.h \
	lib/attest/processor.c lib/attest/processor.h \
	lib/attest/product.c lib/attest/product.h \
	lib/attest/report.c lib/attest/report.h \
	lib/attest/secret.c lib/attest/secret.h \
	lib/attest/session-domain.c lib/attest/session-domain.h \
	lib/attest/session.c lib/attest/session.h \
	lib/attest/sev-certificate.c lib/attest/sev-certificate.h \
	lib/attest/tcb.c lib/attest/tcb.h \
	lib/attest/verify.c lib/attest/verify.h \
	lib/attest/vmsa.c lib/attest/vmsa.h \
	lib/attest/wrapping.c lib/attest/wrapping.h
