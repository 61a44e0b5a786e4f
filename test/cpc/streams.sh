# shellcheck shell=bash
# A stream of checked rdgram messages from node1 to node2, on any bed. The suite defines
# "at HOST COMMAND..." and "set_link HOST up|down".

datagrams=$VERBENA_BUILD/test/cpc/datagrams

start_receiver() {
    at node2 "$datagrams" receive "$SCRATCH/card" "$1" >received &
    wait_until 60 test -s card
}

progress_exceeds() {
    (($(grep -c progress received) > $1))
}

await_progress() {
    wait_until 90 progress_exceeds $(($(grep -c progress received) + 1))
}

start_sender() {
    at node1 "$datagrams" send "$SCRATCH/card" "$SCRATCH/stop" >sent &
    sender=$!
    await_progress
}

finish_stream() {
    touch stop
    wait "$sender"
    wait_until 30 grep -q received= received
    assert_equal "$(grep -oP '^sent=\K\d+' sent)" "$(grep -oP 'received=\K\d+' received)" messages
}

outlives_strays() {
    start_receiver 256
    at node1 "$datagrams" stray "$SCRATCH/card"
    start_sender
    finish_stream
    assert_output 'short=1 foreign=1 pinned=77824$' received
}

outlives_a_flap_at_each_end() {
    local host
    start_receiver 4096
    start_sender
    for host in node1 node2; do
        set_link "$host" down
        sleep "$1"
        set_link "$host" up
        await_progress
    done
    finish_stream
    assert_output 'retransmits=[1-9]' sent
}
