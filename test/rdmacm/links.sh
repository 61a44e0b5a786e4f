# shellcheck shell=bash
# What must hold of cpc/rdmacm on every kind of link. Source it after harness.sh.
. "$VERBENA_SOURCE/test/lib/mpi.sh"

# handshakes ip|gid ADDRESS-REGEX
handshakes() {
    local scenario
    for scenario in closing refusal ended; do
        run "${launcher[@]}" "$VERBENA_BUILD/test/rdmacm/handshake" "$1" "$scenario"
        assert_status 0
        assert_count 2 "listens on $2"
    done
    assert_output 'failed: could not connect to .*: nothing listens there'
}

# verbose_check HOSTS SCENARIO...: as "check", but with the connection manager's log in $ERR.
verbose_check() {
    use_cpc rdmacm
    mca btl_base_verbose 10
    job "$1" "$VERBENA_BUILD/test/mpi/check" "${@:2}"
    assert_passed
    assert_carried
}

# For guests: leaves rail0 with that one IPv6 address, until the test ends.
only_ipv6() {
    defer ip address add 10.1.0.1/24 dev rail0
    defer ip address flush dev rail0
    ip address flush dev rail0
    sysctl -qw net.ipv6.conf.rail0.disable_ipv6=0
    ip address add "$1" dev rail0 nodad
    # The kernel updates the GID table in the background.
    sleep 2
}
