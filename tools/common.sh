# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
# Shared by ./dev and the scripts here.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # for those who source this
cache=${XDG_CACHE_HOME:-$HOME/.cache}/nsev
PATH=$PATH:/usr/sbin:/sbin

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

usage_error() {
    say "$@"
    exit 2
}

# Runs a command quietly, and shows its output only if it fails.
quietly() {
    local log status=0

    log=$(mktemp)
    "$@" >"$log" 2>&1 </dev/null || status=$?
    [ "$status" = 0 ] || cat "$log" >&2
    rm -f "$log"
    return "$status"
}

# Runs a command once among all who ask at the same time, each in turn.
exclusively() {
    mkdir -p "$top/build"
    (flock 9 && "$@" 9>&-) 9>"$top/build/.lock"
}
