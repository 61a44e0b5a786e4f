# shellcheck shell=bash
# What the fabric's own suites share.

# inside [OPTION...] -- FUNCTION [ARGUMENT...]: runs a function of the suite on node1.
inside() {
    local options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    shift
    # shellcheck disable=SC2016  # the inner shell expands it
    verbena-fabric "${options[@]}" -- bash -euo pipefail -c "$(declare -f "$1" eventually)"'; "$@"' \
        bash "$@"
}

# eventually COMMAND...: inside the cluster, retries until COMMAND succeeds.
eventually() {
    local limit=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < limit)) || return 1
        sleep 0.02
    done
}

# expected_lines BASE [EXCEPTIONS]: files of "case: observations" in expected/. An exception
# replaces the line of its case, or adds one.
expected_lines() {
    (cd "$VERBENA_SOURCE/test/fabric/expected" && cat "$@") |
        awk '/^[a-z]/ { line[$1] = $0 } END { for (name in line) print line[name] }' | sort
}

# conforms ADDRESS BASE [EXCEPTIONS]: compares the device that has ADDRESS with expected_lines.
# Some cases wait only briefly for a kernel's device, so those that differ are run again.
conforms() {
    local program=$VERBENA_BUILD/test/fabric/verbs-conformance address=$1 cases=()
    expected_lines "${@:2}" >expected
    "$program" "$address" | sort >seen
    for _ in 1 2 3 4; do
        mapfile -t cases < <(comm -23 expected seen | cut -d: -f1)
        ((${#cases[@]})) || break
        { comm -12 expected seen && "$program" "$address" "${cases[@]}"; } | sort >seen.again
        mv seen.again seen
    done
    diff -u expected seen
}
