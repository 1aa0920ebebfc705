/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Fixed whatever the prefix: rendered XML names these paths, and must outlive the build that wrote it. */
#define NSEV_RUNTIME_DIR "/run/nsev"
#define NSEV_GUEST_RUNTIME_DIR NSEV_RUNTIME_DIR "/guests"

#define NSEV_POLICY_PATH SYSCONFDIR "/nsev/policy.json"
#define NSEV_SETTINGS_PATH SYSCONFDIR "/nsev/nsevd.json"
#define NSEV_IMAGE_KIT_DIR PKGDATADIR "/image"
#define NSEV_STATE_DIR LOCALSTATEDIR "/lib/nsev"

/* libvirt's own, whatever nsev's prefix. Each has a file NAME.xml for each stored domain. */
#define QEMU_DEFINITIONS_DIR "/etc/libvirt/qemu"
#define XEN_DEFINITIONS_DIR "/etc/libvirt/libxl"

/* The library that libvirtd preloads. */
#define FILTER_FILE "libnsev-filter.so"

#define NSEV_BUS_NAME "org.nsev.Manager1"
#define NSEV_BUS_PATH "/org/nsev/Manager1"
#define NSEV_BUS_INTERFACE "org.nsev.Manager1"
#define NSEV_BUS_GUEST_PATH NSEV_BUS_PATH "/guest"
#define NSEV_BUS_GUEST_INTERFACE "org.nsev.Guest1"

/* Any metadata element in a namespace that begins like this makes a domain nsev's. */
#define NSEV_NAMESPACE_FAMILY "urn:nsev:"
#define NSEV_NAMESPACE NSEV_NAMESPACE_FAMILY "guest:1"
