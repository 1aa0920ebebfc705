/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <time.h>

#include "lib/host/fact-value.h"

/* The CPU features that cut the exits of a guest with Windows memory integrity, and who offers them. */

typedef enum CpuFeature {
    CPU_FEATURE_GMET,
    CPU_FEATURE_MBEC,
    _CPU_FEATURE_MAX,
} CpuFeature;

/* As libvirt and QEMU spell them. */
extern const char *const cpu_feature_names[];

typedef enum Provider {
    PROVIDER_CPU,
    PROVIDER_KERNEL,
    PROVIDER_QEMU,
    PROVIDER_LIBVIRT,
    _PROVIDER_MAX,
} Provider;

/* Zeroed, nothing is known. */
typedef struct CpuFeatures {
    Support by[_CPU_FEATURE_MAX][_PROVIDER_MAX];
    time_t emulator_changed; /* when the QEMU that was asked was installed */
} CpuFeatures;

/* Runs the emulator, unless `earlier` has the answer of the same one. */
CpuFeatures cpu_features_probe(const char *sysroot, const char *emulator, const CpuFeatures *earlier);

void cpu_features_read(JsonFile *file, json_t *section, CpuFeatures *ret);
json_t *cpu_features_to_json(const CpuFeatures *features);

/* Such as "the kernel lacks it, and QEMU is not known to have it". Empty if a guest can have the feature. */
ShortText cpu_feature_lack(const CpuFeatures *features, CpuFeature feature);
