/* The protocol, through one named fault at a time. */
#include "test/unit/rdgram/nodes.h"

TEST(every_size_arrives_without_a_repeat)
{
    const size_t sizes[] = {0, 1, PAYLOAD - 1, PAYLOAD, PAYLOAD + 1, 0, 64 * PAYLOAD, 1 << 20};
    for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
        send_message(A, B, sizes[i]);
    }
    network_run(&network, 1 * SECONDS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 0);
}

TEST(scattered_pieces_arrive_as_one_message)
{
    struct ledger *ledger = &ledgers[A][B];
    uint8_t *bytes = make_message(0, 1000);
    struct iovec pieces[] = {{bytes, 3}, {NULL, 0}, {bytes + 3, 700}, {bytes + 703, 297}};

    ledger->lengths[ledger->queued++] = 1000;
    assert_int_equal(rdgram_sendv(peer_of(A, B), pieces, 4, &ledger->lengths[0]), 0);
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
    free(bytes);
}

static void reply_from_b(struct rdgram_peer *peer)
{
    assert_null(rdgram_peer_context(peer));
    assert_int_equal(send_through(peer, B, 10), 0);
}

TEST(a_peer_is_learnt_from_its_first_packet)
{
    nodes[B].after_receive = reply_from_b;
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    assert_int_equal(ledgers[B][A].delivered, 1);
    assert_true(rdgram_peer_last_heard(peer_of(A, B)) > 1 * SECONDS);
}

TEST(packets_fit_the_smaller_end)
{
    settings.packet_size = RDGRAM_MAX_PACKET;
    start_nodes();
    assert_int_equal(rdgram_limit_packet_size(nodes[B].rdgram, 1024), 1024);
    send_message(A, B, 100000);
    network_run(&network, 10 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(trap.longest, 1024);
}

TEST(lost_first_packet)
{
    set_trap(RDGRAM_DATA, 1, 0);
    send_message(A, B, 10);
    network_run(&network, 60 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 1);
}

TEST(lost_middle_packet_is_repeated_alone_and_without_a_timeout)
{
    set_trap(RDGRAM_DATA, 1 << 2, 0);
    send_message(A, B, 8 * PAYLOAD);
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 1);
}

TEST(lost_last_packet)
{
    set_trap(RDGRAM_DATA, 1 << 7, 0);
    send_message(A, B, 8 * PAYLOAD);
    network_run(&network, 5 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 1);
}

TEST(lost_window_costs_one_timeout)
{
    set_trap(RDGRAM_DATA, 0xff, 0);
    send_message(A, B, 8 * PAYLOAD);
    network_run(&network, 51 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 8);
}

static uint64_t packets_in_a_round_trip(void)
{
    uint64_t before = counters(A)->packets_sent;
    network_run(&network, 2 * network.latency);
    return counters(A)->packets_sent - before;
}

TEST(the_window_grows_and_a_loss_halves_it)
{
    send_message(A, B, 1000 * PAYLOAD);
    network_run(&network, 1);
    assert_int_equal(counters(A)->packets_sent, 8);
    assert_int_equal(packets_in_a_round_trip(), 16);
    assert_int_equal(packets_in_a_round_trip(), 32);
    set_trap(RDGRAM_DATA, 1, 0);
    assert_int_equal(packets_in_a_round_trip(), 64);
    assert_int_equal(packets_in_a_round_trip(), 1);
    assert_int_equal(counters(A)->retransmits, 1);

    /* With 48 of 64 acknowledged, a window that stayed whole would admit 48 more. */
    set_trap(RDGRAM_DATA, UINT64_C(1) << 48, 0);
    assert_int_equal(packets_in_a_round_trip(), 64);
    assert_int_equal(packets_in_a_round_trip(), 1 + 32 - 16);
}

TEST(lost_repeat)
{
    set_trap(RDGRAM_DATA, 1 << 2 | 1 << 8, 0);
    send_message(A, B, 8 * PAYLOAD);
    network_run(&network, 10 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 2);
}

TEST(lost_acknowledgement)
{
    set_trap(RDGRAM_ACK, 1, 0);
    send_message(A, B, 10);
    network_run(&network, 60 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(B)->dropped_duplicate, 1);
}

TEST(slightly_late_packet_is_not_repeated)
{
    set_trap(RDGRAM_DATA, 1, 20);
    send_message(A, B, 3 * PAYLOAD);
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 0);
}

TEST(late_acknowledgement_is_ignored)
{
    set_trap(RDGRAM_ACK, 1, 1 * SECONDS);
    send_message(A, B, 20 * PAYLOAD);
    network_run(&network, 2 * SECONDS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->dropped_duplicate, 1);
}

TEST(timeout_adapts_to_a_slow_path)
{
    network.latency = 100 * MS;
    send_message(A, B, 10);
    network_run(&network, 2 * SECONDS);
    uint64_t while_learning = counters(A)->retransmits;

    for (int i = 0; i < 5; i++) {
        send_message(A, B, 10);
        network_run(&network, 1 * SECONDS);
    }
    assert_all_delivered(A, B);
    assert_true(while_learning > 0);
    assert_int_equal(counters(A)->retransmits, while_learning);
}

TEST(silence_ends_the_stream_and_a_later_send_starts_another)
{
    network.ports[B].down = true;
    send_message(A, B, 1000);
    send_message(A, B, 10);
    network_run(&network, 29 * SECONDS);
    assert_int_equal(nodes[A].failures, 0);
    network_run(&network, 31 * SECONDS);
    assert_int_equal(nodes[A].failures, 1);
    assert_int_equal(ledgers[A][B].statuses[0], -ETIMEDOUT);
    assert_int_equal(ledgers[A][B].statuses[1], -ETIMEDOUT);

    network.ports[B].down = false;
    send_message(A, B, 20);
    network_run(&network, 1 * MS);
    assert_true(ledgers[A][B].arrived[2]);
    assert_int_equal(ledgers[A][B].delivered, 1);
}

TEST(half_a_message_of_an_ended_stream_is_dropped)
{
    set_trap(RDGRAM_DATA, ~UINT64_C(1), 0);
    settings.give_up_us = 1 * SECONDS;
    start_node(A);
    send_message(A, B, 2 * PAYLOAD);
    network_run(&network, 2 * SECONDS);
    assert_int_equal(nodes[A].failures, 1);

    set_trap(RDGRAM_DATA, 0, 0);
    send_message(A, B, 20);
    network_inject(&network, &trap.caught, 1 * MS);
    network_run(&network, 2 * MS);
    assert_int_equal(ledgers[A][B].delivered, 1);
    assert_int_equal(counters(B)->dropped_stale, 1);
}

TEST(acknowledgement_of_an_ended_stream_is_stale)
{
    set_trap(RDGRAM_ACK, ~UINT64_C(0), 0);
    settings.give_up_us = 1 * SECONDS;
    start_node(A);
    send_message(A, B, 10);
    network_run(&network, 2 * SECONDS);

    set_trap(RDGRAM_DATA, 1, 0);
    network_inject(&network, &trap.caught, 1 * MS);
    send_message(A, B, 20);
    network_run(&network, 2 * MS);
    assert_int_equal(counters(A)->dropped_stale, 1);
    assert_int_equal(ledgers[A][B].reported, 1);
}

TEST(a_stopped_sender_does_not_blame_its_peer)
{
    set_trap(RDGRAM_DATA, 1, 0);
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    network.ports[A].stopped = true;
    network_run(&network, 600 * SECONDS);
    network.ports[A].stopped = false;
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
}

TEST(restarted_receiver_resets_the_stream)
{
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    start_node(B);
    set_trap(RDGRAM_RESET, 1, 1 * SECONDS);
    send_message(A, B, 11);
    network_run(&network, 100 * MS);
    assert_int_equal(nodes[A].last_failure, -ECONNRESET);

    send_message(A, B, 12);
    network_run(&network, 2 * SECONDS);
    assert_false(ledgers[A][B].arrived[1]);
    assert_true(ledgers[A][B].arrived[2]);
    assert_int_equal(nodes[A].failures, 1);
    assert_int_equal(counters(A)->dropped_stale, 1);
}

TEST(a_straggler_does_not_hide_a_restart)
{
    set_trap(RDGRAM_DATA, 1, 1 * SECONDS);
    send_message(A, B, 3 * PAYLOAD);
    network_run(&network, 100 * MS);
    start_node(B);
    network_run(&network, 1 * SECONDS);
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    assert_int_equal(nodes[A].last_failure, -ECONNRESET);
}

TEST(restarted_sender_is_heard_at_its_new_address)
{
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    settings.incarnation += 1000;
    start_node(A);
    network.ports[A].rdgram = NULL;
    network.ports[NODES].rdgram = nodes[A].rdgram;

    struct rdgram_peer *peer = rdgram_peer_get(nodes[A].rdgram, token_of(B));
    struct rdgram_route moved = network_route(&network, NODES, B);
    rdgram_peer_add_route(peer, &moved);
    nodes[B].after_receive = reply_from_b;
    assert_int_equal(send_through(peer, A, 11), 0);
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(ledgers[B][A].delivered, 1);
}

TEST(a_failed_port_moves_the_stream_to_another)
{
    struct rdgram_route spare = network_route(&network, NODES, NODES + 1);
    network.ports[NODES].rdgram = nodes[A].rdgram;
    network.ports[NODES + 1].rdgram = nodes[B].rdgram;
    rdgram_peer_add_route(peer_of(A, B), &spare);

    send_message(A, B, 100000);
    network_run(&network, 300);
    network.ports[B].down = true;
    network_run(&network, 100 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->route_changes, 1);

    rdgram_remove_link(nodes[A].rdgram, spare.link);
    network.ports[B].down = false;
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
}

TEST(a_route_learnt_without_a_gid_is_not_a_second_one)
{
    struct rdgram_peer *peer = rdgram_peer_get(nodes[A].rdgram, token_of(B));
    struct rdgram_route published = network_route(&network, A, B);

    published.address.port.gid.raw[15] = 1;
    rdgram_peer_add_route(peer, &published);
    send_message(B, A, 10);
    network_run(&network, 1 * MS);
    set_trap(RDGRAM_DATA, 0xf, 0);
    assert_int_equal(send_through(peer, A, 10), 0);
    network_run(&network, 1 * SECONDS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->route_changes, 0);
}

TEST(a_full_link_delays_without_spinning)
{
    network.ports[A].full = true;
    send_message(A, B, 1000);
    network_run(&network, 1 * MS);
    assert_true(rdgram_deadline(nodes[A].rdgram) > network.now);
    network.ports[A].full = false;
    network_run(&network, 1 * MS);
    assert_all_delivered(A, B);
    assert_int_equal(counters(A)->retransmits, 0);
}

TEST(a_link_that_stays_full_times_out)
{
    network.ports[A].full = true;
    send_message(A, B, 10);
    network_run(&network, 31 * SECONDS);
    assert_int_equal(nodes[A].last_failure, -ETIMEDOUT);
}

TEST(a_paused_peer_waits_without_failing)
{
    nodes[B].after_receive = rdgram_peer_pause;
    for (int i = 0; i < 200; i++) {
        send_message(A, B, 100);
    }
    network_run(&network, 120 * SECONDS);
    assert_int_equal(ledgers[A][B].delivered, 1);
    assert_int_equal(rdgram_peer_queued_bytes(peer_of(A, B)), 199 * 100);

    nodes[B].after_receive = NULL;
    rdgram_peer_resume(peer_of(B, A));
    network_run(&network, 5 * MS);
    assert_all_delivered(A, B);
}

TEST(held_packets_are_bounded)
{
    settings.max_held_bytes = 1000;
    start_node(B);
    rdgram_peer_pause(peer_of(B, A));
    send_message(A, B, 100 * PAYLOAD);
    network_run(&network, 60 * SECONDS);
    assert_true(counters(B)->dropped_no_room > 0);
    assert_true(counters(A)->packets_sent < 1000);

    rdgram_peer_resume(peer_of(B, A));
    network_run(&network, 2 * SECONDS);
    assert_all_delivered(A, B);
}

TEST(too_large_a_message_is_refused_by_either_end)
{
    settings.max_message = 1000;
    start_node(B);
    assert_int_equal(send_through(peer_of(B, A), B, 1001), -EMSGSIZE);
    send_message(A, B, 1001);
    network_run(&network, 1 * MS);
    assert_int_equal(nodes[A].last_failure, -EMSGSIZE);
    send_message(A, B, 1000);
    network_run(&network, 1 * MS);
    assert_true(ledgers[A][B].arrived[1]);
}

TEST(bad_calls_are_refused)
{
    struct rdgram_config config = {.callbacks.received = on_received, .window = 65};
    assert_null(rdgram_create(&config));
    assert_int_equal(errno, EINVAL);
    assert_null(rdgram_create(&(struct rdgram_config){0}));

    struct rdgram_peer *peer = rdgram_peer_get(nodes[A].rdgram, token_of(B));
    assert_int_equal(send_through(peer, A, 1), -EHOSTUNREACH);
    for (unsigned i = 0; i <= RDGRAM_MAX_ROUTES; i++) {
        struct rdgram_route route = network_route(&network, A, i);
        assert_int_equal(rdgram_peer_add_route(peer, &route), i < RDGRAM_MAX_ROUTES ? 0 : -ENOSPC);
    }
}

static void forget_and_send(struct rdgram_peer *peer)
{
    rdgram_peer_forget(peer);
    assert_int_equal(rdgram_send_copy(peer, NULL, 0, NULL), -ECANCELED);
}

TEST(callbacks_may_forget_their_peer)
{
    nodes[A].after_sent = forget_and_send;
    nodes[C].after_receive = forget_and_send;
    set_trap(RDGRAM_DATA, 1 << 8, 10);
    for (int i = 0; i < 20; i++) {
        send_message(A, B, 10);
    }
    send_message(B, C, 10);
    send_message(B, C, 2 * PAYLOAD);
    network_run(&network, 1 * MS);
    assert_int_equal(ledgers[A][B].reported, 20);
    assert_int_equal(ledgers[A][B].statuses[19], -ECANCELED);
    assert_int_equal(ledgers[B][C].delivered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_size_arrives_without_a_repeat),
        CASE(scattered_pieces_arrive_as_one_message),
        CASE(a_peer_is_learnt_from_its_first_packet),
        CASE(packets_fit_the_smaller_end),
        CASE(lost_first_packet),
        CASE(lost_middle_packet_is_repeated_alone_and_without_a_timeout),
        CASE(lost_last_packet),
        CASE(lost_window_costs_one_timeout),
        CASE(the_window_grows_and_a_loss_halves_it),
        CASE(lost_repeat),
        CASE(lost_acknowledgement),
        CASE(slightly_late_packet_is_not_repeated),
        CASE(late_acknowledgement_is_ignored),
        CASE(timeout_adapts_to_a_slow_path),
        CASE(silence_ends_the_stream_and_a_later_send_starts_another),
        CASE(half_a_message_of_an_ended_stream_is_dropped),
        CASE(acknowledgement_of_an_ended_stream_is_stale),
        CASE(a_stopped_sender_does_not_blame_its_peer),
        CASE(restarted_receiver_resets_the_stream),
        CASE(a_straggler_does_not_hide_a_restart),
        CASE(restarted_sender_is_heard_at_its_new_address),
        CASE(a_failed_port_moves_the_stream_to_another),
        CASE(a_route_learnt_without_a_gid_is_not_a_second_one),
        CASE(a_full_link_delays_without_spinning),
        CASE(a_link_that_stays_full_times_out),
        CASE(a_paused_peer_waits_without_failing),
        CASE(held_packets_are_bounded),
        CASE(too_large_a_message_is_refused_by_either_end),
        CASE(bad_calls_are_refused),
        CASE(callbacks_may_forget_their_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
