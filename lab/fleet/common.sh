# shellcheck shell=bash
# SPDX-License-Identifier: LGPL-2.1-or-later
# Shared by the scripts that run inside the OpenStack root.

controller=10.23.0.1
declare -A started
mkdir -p /srv/log /srv/home

# usage: start NAME COMMAND...
start() {
    "${@:2}" </dev/null >>"/srv/log/$1.log" 2>&1 &
    started[$1]=$!
}

fail() {
    echo "$*" >&2
    exit 1
}

# Waits until the command succeeds.
await() {
    local deadline=$((SECONDS + 300)) name

    until "$@" >/dev/null 2>&1; do
        for name in "${!started[@]}"; do
            kill -0 "${started[$name]}" 2>/dev/null || fail "$name has ended: $(tail -n 5 "/srv/log/$name.log")"
        done
        [ "$SECONDS" -lt "$deadline" ] || fail "after five minutes, this still fails: $*"
        sleep 0.2
    done
}

listening() {
    [ -n "$(ss --no-header --listening --tcp "sport = $1")" ]
}

# Prints the option that gives a service its own settings, and those that all share.
settings() {
    local section

    {
        cat /opt/etc/{common,"$1"}.conf
        for section in keystone_authtoken neutron nova placement; do
            echo "[$section]" | cat - /opt/etc/credentials
        done
    } >"/run/$1.conf.new"
    mv "/run/$1.conf.new" "/run/$1.conf"
    echo "--config-file=/run/$1.conf"
}

start_database() {
    start mariadb mariadbd --defaults-file=/opt/etc/mariadb.cnf
    await listening 3306
}

start_keystone() {
    start keystone keystone-wsgi-public --host "$controller" --port 5000 -- "$(settings keystone)"
}
