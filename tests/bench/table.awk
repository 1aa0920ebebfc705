# SPDX-License-Identifier: LGPL-2.1-or-later
# Turns a measure's rows (label, unit, figure, baseline, target) into Markdown, and judges each.

function amount(value) {
    # A unit that is a plural counts things.
    if (value == int(value) && $2 ~ /..s$/)
        return sprintf("%.0f %s", value, $2)
    return sprintf(value >= 100 ? "%.0f %s" : value >= 10 ? "%.1f %s" : value >= 1 ? "%.2f %s" : "%.3f %s", value, $2)
}

function verdict(met) {
    return met ? "met" : "missed"
}

BEGIN { FS = "\t" }

{
    compared = $4 + 0 > 0
    target = $5
    if (NF == 5 && target == "-")
        result = "-"
    else if (NF == 5 && compared && target ~ /^[0-9.]+x at most$/)
        result = verdict($3 + 0 <= target * $4)
    else if (NF == 5 && compared && target ~ /^[0-9.]+x at least$/)
        result = verdict($3 + 0 >= target * $4)
    else if (NF == 5 && target ~ /^under [0-9.]+$/) {
        result = verdict($3 + 0 < substr(target, 7) + 0)
        target = target " " $2
    } else {
        print "not a row: " $0 >"/dev/stderr"
        exit 1
    }
    printf "| %s | %s | %s | %s | %s | %s |\n", $1, amount($3 + 0), compared ? amount($4 + 0) : "-",
        compared ? sprintf("%.2fx", $3 / $4) : "-", target, result
}

END { if (NR == 0) exit 1 }
