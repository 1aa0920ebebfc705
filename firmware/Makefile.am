# SPDX-License-Identifier: LGPL-2.1-or-later

firmware_sources = \
	firmware/acpi.c firmware/acpi.h \
	firmware/area.c firmware/area.h \
	firmware/base.c firmware/base.h \
	firmware/chipset.c firmware/chipset.h \
	firmware/entry.S firmware/entry.h \
	firmware/fail.c firmware/fail.h \
	firmware/fw-cfg.c firmware/fw-cfg.h \
	firmware/linux.c firmware/linux.h \
	firmware/main.c \
	firmware/memory-map.c firmware/memory-map.h \
	firmware/paging.c firmware/paging.h \
	firmware/passthrough.ld \
	firmware/port.c firmware/port.h \
	firmware/table-loader.c firmware/table-loader.h

EXTRA_DIST += $(firmware_sources)

if HOST_X86_64
# libvirt's AppArmor helper follows links, and accepts firmware only in a few directories such as QEMU's.
firmwaredir = $(datadir)/qemu/nsev
firmware_DATA = passthrough.bin
CLEANFILES += passthrough.bin passthrough.elf

# CFLAGS, CPPFLAGS and LDFLAGS are left out: sanitizers and hardening need a C library, and vector registers
# are not enabled.
firmware_flags = -std=gnu11 -O2 -g $(warning_flags) -I$(top_srcdir) -ffreestanding -fPIE -mgeneral-regs-only \
	-fno-stack-protector -fcf-protection=none -fno-asynchronous-unwind-tables \
	-nostdlib -static-pie -Wl,--build-id=none

passthrough.elf: $(firmware_sources) Makefile
	$(AM_V_CCLD)$(CC) $(firmware_flags) -T $(filter %.ld,$^) -o $@ $(filter %.c %.S,$^)

passthrough.bin: passthrough.elf
	$(AM_V_GEN)$(OBJCOPY) -O binary -j .text -j .rodata -j .data $< $@

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(pkgdatadir)"
	$(LN_S) -f ../qemu/nsev/passthrough.bin "$(DESTDIR)$(pkgdatadir)/passthrough.bin"

uninstall-local:
	rm -f "$(DESTDIR)$(pkgdatadir)/passthrough.bin"
endif
