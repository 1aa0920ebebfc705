# SPDX-License-Identifier: LGPL-2.1-or-later

# Built like this, each target replays its corpus. tools/fuzz builds them with libFuzzer instead.
check_PROGRAMS += tests/fuzz/fuzz-certificates tests/fuzz/fuzz-classify tests/fuzz/fuzz-domain \
	tests/fuzz/fuzz-firmware tests/fuzz/fuzz-json tests/fuzz/fuzz-platform tests/fuzz/fuzz-report

fuzz_replay = tests/fuzz/replay.c tests/fuzz/fuzz.h
tests_fuzz_fuzz_certificates_SOURCES = tests/fuzz/fuzz-certificates.c $(fuzz_replay)
tests_fuzz_fuzz_classify_SOURCES = tests/fuzz/fuzz-classify.c libvirt-hooks/classify.c $(fuzz_replay)
tests_fuzz_fuzz_domain_SOURCES = tests/fuzz/fuzz-domain.c $(fuzz_replay)
tests_fuzz_fuzz_firmware_SOURCES = tests/fuzz/fuzz-firmware.c $(fuzz_replay)
tests_fuzz_fuzz_json_SOURCES = tests/fuzz/fuzz-json.c $(fuzz_replay)
tests_fuzz_fuzz_platform_SOURCES = tests/fuzz/fuzz-platform.c $(fuzz_replay)
tests_fuzz_fuzz_report_SOURCES = tests/fuzz/fuzz-report.c $(fuzz_replay)
