# SPDX-License-Identifier: LGPL-2.1-or-later

# Built like this, each target replays its corpus. tools/fuzz builds them with libFuzzer instead.
check_PROGRAMS += tests/fuzz/fuzz-classify tests/fuzz/fuzz-domain tests/fuzz/fuzz-json

fuzz_replay = tests/fuzz/replay.c tests/fuzz/fuzz.h
tests_fuzz_fuzz_classify_SOURCES = tests/fuzz/fuzz-classify.c libvirt-hooks/classify.c $(fuzz_replay)
tests_fuzz_fuzz_domain_SOURCES = tests/fuzz/fuzz-domain.c $(fuzz_replay)
tests_fuzz_fuzz_json_SOURCES = tests/fuzz/fuzz-json.c $(fuzz_replay)

EXTRA_DIST += tests/fuzz/corpus tests/fuzz/json.dict tests/fuzz/mutate-lines.c tests/fuzz/xml.dict
