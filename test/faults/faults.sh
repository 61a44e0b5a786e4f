# shellcheck shell=bash
# What the fault suites share. Source it after harness.sh.
# shellcheck source=test/lib/mpi.sh
. "$VERBENA_SOURCE/test/lib/mpi.sh"

# disturb [OPTION...] FAULTS: the next jobs run under test/faults/disturb.
disturb() {
    launcher+=("$VERBENA_SOURCE/test/faults/disturb" "$@")
}

# The device gives up after 8 tries of 17 ms, so even a short outage breaks QPs.
brittle() {
    mca btl_openib_ib_timeout 12
}

# mixed HOSTS [WORD...]: checked traffic of every kind, until the faults are over.
mixed() {
    job "$1" "$VERBENA_BUILD/test/mpi/mixed" 3600 "${VERBENA_SEED:-1}" "${@:2}"
}

assert_survived() {
    assert_passed
    assert_carried
}

assert_reconnected() {
    assert test "$(report_sum reconnects)" -gt 0
}

# on_fabric CPC LINK [FABRIC-OPTION...]
on_fabric() {
    use_cpc "$1"
    use_fabric --link "$2" "${@:3}"
}

# for_each_cpc PREFIX FUNCTION: defines PREFIX_CPC_LINK, which runs FUNCTION CPC LINK.
for_each_cpc() {
    local pair
    for pair in udcm:ib rdmacm:roce rdmacm:iwarp xoob:ib; do
        define_test "$1_${pair/:/_}" "$2" "${pair%:*}" "${pair#*:}"
    done
}
