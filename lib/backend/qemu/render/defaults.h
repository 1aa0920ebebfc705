/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/*
 * Recognises what virt-install or libvirt added by default. Rendering may adapt that, so the checks let it
 * pass. After the first rendering, everything counts as the owner's choice.
 */

#define DEFAULT_TPM_MODEL "tpm-crb"

/* The flash and variable store into which libvirt has expanded firmware='efi'. */
bool firmware_is_libvirts_selection(const Domain *domain);
bool selection_has_secure_boot(const Domain *domain);

/* Whether the version of its machine type is past that of the QEMU which would run it. */
bool machine_is_too_new(const Domain *domain, const Target *target);
/* Both tools pick the latest machine type of the distribution's QEMU, which nsev's QEMU may lack. */
bool machine_is_default(const Domain *domain, const Target *target);

bool tpm_is_default(const Domain *domain, const xmlNode *device);

/* What decides about each device. It is looked up once, since a domain may have very many devices. */
typedef struct DeviceDefaults {
    const QemuFacts *qemu;
    xmlNode *spice_display, *video; /* each only if it is a default one */
    bool never_rendered, i440fx;
} DeviceDefaults;

DeviceDefaults device_defaults_find(const Domain *domain, const Target *target);
/* The SPICE display, and the devices that come with it. */
bool spice_device_is_default(const DeviceDefaults *defaults, const xmlNode *device);
/* The IDE disks, network cards and USB 2 controllers that an unknown operating system gets. */
bool legacy_device_is_default(const DeviceDefaults *defaults, const xmlNode *device);

/* The serial number by which SMBIOS names cloud-init's data source, such as "ds=nocloud", or NULL. */
const char *cloud_init_serial(const Domain *domain);
/* Whether that is all that SMBIOS says, and the kernel's command line says it too, or will once rendered. */
bool smbios_is_only_for_cloud_init(const Domain *domain);
