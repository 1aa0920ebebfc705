# SPDX-License-Identifier: LGPL-2.1-or-later

AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE \
	-DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"' -DPKGDATADIR='"$(pkgdatadir)"' \
	$(CRYPTO_CFLAGS) $(CURL_CFLAGS) $(JANSSON_CFLAGS) $(LIBVIRT_CFLAGS) $(LIBXML2_CFLAGS) \
	$(LZMA_CFLAGS) $(SQLITE_CFLAGS) $(SYSTEMD_CFLAGS) $(CMOCKA_CFLAGS)
warning_flags = -Wall -Wextra -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes -Wshadow \
	-Wstrict-prototypes -Wundef -Wvla $(WERROR_CFLAGS)
plain_cflags = -std=gnu11 $(warning_flags) -fstack-protector-strong
AM_CFLAGS = $(plain_cflags) $(SANITIZER_CFLAGS)

# One archive for each layer, the highest first. The linker takes them in this order, so none can use a higher one.
shared_layers = libpolicy.a libbackend.a libattest.a libdomain.a libhost.a libsev.a libbase.a
daemon_layers = libbus.a libhook.a libworker.a libcore.a libledger.a
noinst_LIBRARIES = $(daemon_layers) $(shared_layers)

.PHONY: shared-layers
shared-layers: $(shared_layers)

libnsev = $(shared_layers) $(CRYPTO_LIBS) $(JANSSON_LIBS) $(LIBXML2_LIBS) $(LZMA_LIBS) $(SYSTEMD_LIBS) \
	$(UNISTRING_LIBS)

libnsevd = $(daemon_layers) $(libnsev) $(LIBVIRT_LIBS) $(SQLITE_LIBS) $(EV_LIBS) -lpthread

bin_PROGRAMS = nsevctl
# libvirtd's AppArmor profile lets it run what is in sbin, but not in libexec.
sbin_PROGRAMS = nsevd nsev-hook

nsevd_LDADD = $(libnsevd)
EXTRA_nsevd_DEPENDENCIES = $(noinst_LIBRARIES)

nsevctl_SOURCES =
nsevctl_LDADD = $(libnsev) -lm
EXTRA_nsevctl_DEPENDENCIES = $(shared_layers)

check_PROGRAMS =

policiesdir = $(pkgdatadir)/policies
dist_policies_DATA = policy/private-cloud.json policy/public-cloud.json

alertsdir = $(pkgdatadir)/prometheus
dist_alerts_DATA = monitoring/nsev-alerts.yml
dashboardsdir = $(pkgdatadir)/grafana
dist_dashboards_DATA = monitoring/nsev-dashboard.json

dbuspolicydir = $(datadir)/dbus-1/system.d
dbusservicedir = $(datadir)/dbus-1/system-services
dist_dbuspolicy_DATA = units/org.nsev.Manager1.conf
dist_dbusservice_DATA = units/org.nsev.Manager1.service
systemdsystemunit_DATA = units/nsevd.service units/nsev-guests.service units/nsev-export@.service
dist_systemdsystemunit_DATA = units/nsev-export@.timer
dist_pkglibexec_SCRIPTS = units/shut-down-guests libvirt-hooks/nsev-removed
dist_udevrules_DATA = units/70-nsev.rules

libvirtddropindir = $(systemdsystemunitdir)/libvirtd.service.d
virtqemuddropindir = $(systemdsystemunitdir)/virtqemud.service.d
virtxenddropindir = $(systemdsystemunitdir)/virtxend.service.d
libvirtddropin_DATA = units/nsev-filter.conf
virtqemuddropin_DATA = units/nsev-filter.conf
virtxenddropin_DATA = units/nsev-filter.conf

polkitactiondir = $(datadir)/polkit-1/actions
dist_polkitaction_DATA = units/org.nsev.policy

apparmordir = $(sysconfdir)/apparmor.d/abstractions/libvirt-qemu.d
dist_apparmor_DATA = units/apparmor/nsev

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/nsevctl

units/%: units/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) units && \
		$(SED) -e 's|@bindir[@]|$(bindir)|g' -e 's|@sbindir[@]|$(sbindir)|g' \
			-e 's|@pkglibexecdir[@]|$(pkglibexecdir)|g' -e 's|@filterdir[@]|$(filterdir)|g' $< >$@

generated_mans = man/nsevctl.1 man/nsevd.8
man_MANS = $(generated_mans)
dist_man_MANS = man/nsev-hook.8

man/nsevctl.1: nsevctl$(EXEEXT)
man/nsevd.8: nsevd$(EXEEXT)
$(generated_mans): man/%: man/%.in man/fill-in
	$(AM_V_GEN)$(MKDIR_P) man && $(srcdir)/man/fill-in ./$(basename $*)$(EXEEXT) <$< >$@.new && mv $@.new $@

# For editors. It depends only on the Makefile, so it is complete however little a build has to compile.
noinst_DATA = compile_commands.json
c_files_of = $(abspath $(addprefix $(srcdir)/,$(sort $(filter %.c,$(1)))))
compile_commands.json: Makefile tools/compile-commands
	$(AM_V_GEN)$(srcdir)/tools/compile-commands $(call c_files_of,$(DIST_SOURCES)) -- $(COMPILE) -- \
		$(call c_files_of,$(firmware_sources)) -- $(CC) $(firmware_flags) >$@.new && mv $@.new $@

hooksdir = $(DESTDIR)$(sysconfdir)/libvirt/hooks
libvirt_drivers = qemu libxl

install-exec-hook:
	$(MKDIR_P) "$(DESTDIR)$(sysconfdir)/nsev" "$(DESTDIR)$(localstatedir)/lib/libvirt/images/nsev"
	set -e; for driver in $(libvirt_drivers); do \
		$(MKDIR_P) "$(hooksdir)/$$driver.d"; \
		$(LN_S) -f "$(sbindir)/nsev-hook" "$(hooksdir)/$$driver.d/nsev"; \
		rm -f "$(hooksdir)/$$driver.d/nsev-removed"; \
	done

uninstall-hook:
	set -e; for driver in $(libvirt_drivers); do \
		if test -d "$(DESTDIR)$(sysconfdir)/libvirt/$$driver"; then \
			$(INSTALL_SCRIPT) $(srcdir)/libvirt-hooks/nsev-removed "$(hooksdir)/$$driver.d"; \
		fi; \
		rm -f "$(hooksdir)/$$driver.d/nsev"; \
	done
	-rmdir "$(DESTDIR)$(localstatedir)/lib/libvirt/images/nsev"

CLEANFILES = $(noinst_DATA) $(systemdsystemunit_DATA) $(libvirtddropin_DATA) $(generated_mans)
EXTRA_DIST = CONTRIBUTING.md COPYING NEWS.md README.md SECURITY.md dev docs \
	.ci .clang-format .clang-tidy .editorconfig setup.cfg \
	edk2-patches examples image kernel-patches lab nova-driver qemu-patches tests tools xen-patches man/fill-in \
	$(generated_mans:=.in) $(libvirtddropin_DATA:=.in) \
	$(systemdsystemunit_DATA:=.in) debian/changelog debian/control debian/copyright debian/nsev.nsevd.default \
	debian/nsev.docs debian/nsev.examples debian/nsev.postinst debian/nsev.postrm debian/nsev.prerm debian/rules \
	debian/source/format units/nsev-unlock.service

dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -rf {} +

# Each directory lists its own sources.
include lib/base/Makefile.am
include lib/sev/Makefile.am
include lib/host/Makefile.am
include lib/domain/Makefile.am
include lib/attest/Makefile.am
include lib/backend/Makefile.am
include policy/Makefile.am
include daemon/Makefile.am
include cli/Makefile.am
include libvirt-hooks/Makefile.am
include firmware/Makefile.am
include guest/Makefile.am
include tests/unit/Makefile.am
include tests/bench/Makefile.am
