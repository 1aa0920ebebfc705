# SPDX-License-Identifier: LGPL-2.1-or-later
# usage: awk -v name=NAME -f new-file.awk PATCH
# Prints the file of that name which a patch creates, and fails if it creates none.

/^diff --git / { inside = 0 }

inside && /^\+/ {
    print substr($0, 2)
    found = 1
}

previous == "--- /dev/null" && substr($0, length($0) - length(name)) == "/" name { inside = 1 }

{ previous = $0 }

END {
    if (!found) {
        print FILENAME " does not create " name >"/dev/stderr"
        exit 1
    }
}
