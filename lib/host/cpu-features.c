/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/cpu-features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <sys/stat.h>

#include "lib/host/sysroot.h"

#define LIBVIRT_FEATURES "/usr/share/libvirt/cpu_map/x86_features.xml"
#define QEMU_TIMEOUT_SEC 5
#define CPUID_SVM 0x8000000aU
#define CPUID_SVM_GMET (1U << 17)

const char *const cpu_feature_names[] = {"gmet", "vmx-mbec", NULL};

static const char *const provider_keys[] = {"cpu", "kernel", "qemu", "libvirt", NULL};
static const char *const provider_names[] = {"the CPU", "the kernel", "QEMU", "libvirt"};

/* KVM turns these off where the CPU lacks the feature. Linux 6.12 has neither. */
static const char *const kernel_parameters[] = {"/sys/module/kvm_amd/parameters/gmet",
                                                "/sys/module/kvm_intel/parameters/mbec"};

/* /proc/cpuinfo does not show it. */
static Support cpu_has_gmet(const char *sysroot) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

    if (sysroot)
        return SUPPORT_UNKNOWN;
#ifdef __x86_64__
    __get_cpuid(CPUID_SVM, &eax, &ebx, &ecx, &edx);
#endif
    return support_if(edx & CPUID_SVM_GMET);
}

static Support cpu_has_mbec(const char *sysroot) {
    _cleanup_free_ char *text = sysroot_read(sysroot, "/proc/cpuinfo");

    return text ? support_if(lines_have_word(text, "vmx flags", "ept_mode_based_exec")) : SUPPORT_UNKNOWN;
}

CpuFeatures cpu_features_probe(const char *sysroot, const char *emulator, const CpuFeatures *earlier) {
    struct stat status = {0};
    bool unchanged = stat(sysroot_path(sysroot, emulator).text, &status) == 0 && earlier &&
                     earlier->emulator_changed == status.st_ctime &&
                     earlier->by[0][PROVIDER_QEMU] != SUPPORT_UNKNOWN;
    _cleanup_free_ char *help = unchanged ? NULL
                                          : sysroot_run(sysroot, sysroot_path(emulator, ".cpu-help").text,
                                                        WORDS(emulator, "-cpu", "help"), QEMU_TIMEOUT_SEC),
                        *map = sysroot_read(sysroot, LIBVIRT_FEATURES);
    CpuFeatures found = {.emulator_changed = status.st_ctime};

    found.by[CPU_FEATURE_GMET][PROVIDER_CPU] = cpu_has_gmet(sysroot);
    found.by[CPU_FEATURE_MBEC][PROVIDER_CPU] = cpu_has_mbec(sysroot);
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++) {
        const char *name = cpu_feature_names[feature];
        Support *by = found.by[feature];

        by[PROVIDER_KERNEL] = support_if(sysroot_parameter_is_on(sysroot, kernel_parameters[feature]));
        by[PROVIDER_QEMU] = unchanged ? earlier->by[feature][PROVIDER_QEMU]
                            : help    ? support_if(text_find_word(help, name))
                                      : SUPPORT_UNKNOWN;
        by[PROVIDER_LIBVIRT] =
            map ? support_if(strstr(map, short_text("<feature name='%s'", name).text)) : SUPPORT_UNKNOWN;
    }
    return found;
}

void cpu_features_read(JsonFile *file, json_t *section, CpuFeatures *ret) {
    json_file_check_keys(file, section, cpu_feature_names);
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++)
        supports_read(file, json_file_get_object(file, section, cpu_feature_names[feature]), provider_keys,
                      ret->by[feature]);
}

json_t *cpu_features_to_json(const CpuFeatures *features) {
    json_t *section = json_object();

    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++)
        json_build_member(&section, cpu_feature_names[feature],
                          supports_to_json(provider_keys, features->by[feature], true));
    return section;
}

/* Adds a clause such as "the kernel, QEMU and libvirt lack it", if it is true of any of them. */
static void add_clause(ShortText *lack, const Support *by, Support support, const char *of_one,
                       const char *of_many) {
    const char *names[_PROVIDER_MAX];
    size_t count = 0;

    /* The kernel speaks for a CPU that could not be asked. */
    for (Provider provider = 0; provider < _PROVIDER_MAX; provider++)
        if (by[provider] == support && (support == SUPPORT_NO || provider != PROVIDER_CPU))
            names[count++] = provider_names[provider];

    for (size_t i = 0; i < count; i++) {

        const char *first = *lack->text ? ", and " : "", *later = i + 1 < count ? ", " : " and ";
        const char *verb = count == 1 ? of_one : of_many;

        TEXT_APPEND(lack->text, "%s%s%s", i == 0 ? first : later, names[i], i + 1 == count ? verb : "");
    }
}

ShortText cpu_feature_lack(const CpuFeatures *features, CpuFeature feature) {
    ShortText lack = {0};

    add_clause(&lack, features->by[feature], SUPPORT_NO, " lacks it", " lack it");
    add_clause(&lack, features->by[feature], SUPPORT_UNKNOWN, " is not known to have it",
               " are not known to have it");
    return lack;
}
