# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash

refuse() {
    echo "nsevctl: $*" >&2
    exit 2
}

# usage: need PROGRAM PACKAGE
need() {
    command -v "$1" >/dev/null || refuse "$1 is not installed; install the package $2"
}
