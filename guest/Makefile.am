# SPDX-License-Identifier: LGPL-2.1-or-later

# It is alone in a guest's initrd, whatever release the guest's root is of, so it is static and has no sanitizer.
# Only the tenant's package has it, with the kernel and the firmware that an image also needs.
if HOST_X86_64
noinst_PROGRAMS = nsev-init
endif
nsev_init_SOURCES = guest/agent.c guest/agent.h guest/port.c guest/port.h $(init_sources)
init_sources = \
	guest/disks.c guest/disks.h \
	guest/grant.c guest/grant.h \
	guest/mapper.c guest/mapper.h \
	guest/nsev-init.c \
	guest/progress.c guest/progress.h \
	guest/root.c guest/root.h \
	lib/attest/unlock.c lib/sev/crypto.c lib/sev/guest-device.c \
	lib/base/blob.c lib/base/error.c lib/base/file.c lib/base/guest-channel.c lib/base/input.c \
	lib/base/json-file.c lib/base/program.c lib/base/string-list.c lib/base/text.c
nsev_init_CFLAGS = $(plain_cflags)
# The linker would warn of the name services and modules that libcrypto can load, and this never does.
nsev_init_LDFLAGS = -static -Wl,--gc-sections,--no-warnings
nsev_init_LDADD = $(JANSSON_LIBS) $(STATIC_CRYPTO_LIBS)
