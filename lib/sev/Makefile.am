# SPDX-License-Identifier: LGPL-2.1-or-later

libsev_a_SOURCES = \
	lib/sev/bundle.c lib/sev/bundle.h \
	lib/sev/certificate.c lib/sev/certificate.h \
	lib/sev/crypto.c lib/sev/crypto.h \
	lib/sev/firmware.c lib/sev/firmware.h \
	lib/sev/guest-device.c lib/sev/guest-device.h \
	lib/sev/guest-policy.h \
	lib/sev/product.c lib/sev/product.h \
	lib/sev/report.c lib/sev/report.h \
	lib/sev/tcb.c lib/sev/tcb.h \
	lib/sev/vmsa.c lib/sev/vmsa.h
