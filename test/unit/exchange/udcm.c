/* udcm, and through it all that the exchange does for any protocol. */
#include "test/unit/exchange/cluster.h"

#include <errno.h>

#include "opal/mca/cpc/udcm/udcm.h"

enum {
    A = 0,
    B = RANKS_PER_NODE
};

static int set_up(void **state)
{
    (void) state;
    cluster_start(&udcm_protocol, false, 1);
    return 0;
}

TEST(one_round_trip_connects)
{
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(2 * cluster.network.latency);
    assert_connected(link);
    cluster_run(5 * PATIENCE);
    assert_connected(link);
    assert_int_equal(cluster.transmitted[CPC_REQUEST] + cluster.transmitted[CPC_RESPONSE], 2);
}

TEST(a_process_connects_to_itself)
{
    struct fake_link *link = cluster_connect(A, A);
    cluster_run(1 * MS);
    assert_connected(link);
}

TEST(crossed_links_with_equal_numbers_stay_apart)
{
    struct fake_link *there = cluster_connect(A, B);
    struct fake_link *back = cluster_connect(B, A);
    cluster_run(1 * MS);
    cluster_close(there);
    cluster_run(1 * MS);
    assert_int_equal(there->other->outcome, CLOSED_BY_PEER);
    assert_connected(back);
}

TEST(lost_request_response_and_acknowledgements)
{
    cluster.to_lose[CPC_REQUEST] = cluster.to_lose[CPC_RESPONSE] = cluster.acks_to_lose = 3;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(2 * SECONDS);
    assert_connected(link);
}

TEST(duplicates_are_not_offered)
{
    cluster.network.duplicate_percent = cluster.network.straggler_percent = 100;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(1 * MS);
    cluster_close(link);
    cluster_run(PATIENCE);
    assert_int_equal(cluster.link_count, 2);
}

TEST(refusal_brings_the_reply)
{
    cluster.ranks[B].refuses = true;
    cluster.to_lose[CPC_REFUSAL] = 1;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(100 * MS);
    assert_int_equal(link->outcome, REFUSED);
    assert_int_equal(cluster.transmitted[CPC_WITHDRAW], 0);
}

TEST(passive_failure_is_explained_to_the_asker)
{
    cluster.ranks[B].connect_status = -ENETUNREACH;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(1 * MS);
    assert_failed(link->other, "soft0:1: Network is unreachable");
    assert_failed(link, "the peer reports: could not connect the QP");
}

TEST(active_failure_closes_the_other_end)
{
    cluster.ranks[A].connect_status = -EINVAL;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(1 * MS);
    assert_failed(link, "could not connect the QP");
    assert_int_equal(link->other->outcome, CLOSED_BY_PEER);
}

TEST(closing_reaches_the_active_side_and_is_not_echoed)
{
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(1 * MS);
    cluster.to_lose[CPC_CLOSE] = 1;
    cluster_close(link->other);
    cluster_run(100 * MS);
    assert_int_equal(link->outcome, CLOSED_BY_PEER);
    assert_int_equal(cluster.transmitted[CPC_WITHDRAW], 0);
}

TEST(a_link_closed_before_its_turn_sends_nothing)
{
    cluster_close(cluster_connect(A, B));
    cluster_run(1 * MS);
    assert_int_equal(rdgram_counters(cluster.ranks[A].exchange.rdgram)->packets_sent, 0);
}

TEST(withdrawal_crosses_the_response)
{
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(cluster.network.latency + 1);
    cluster_close(link);
    cluster_run(1 * MS);
    assert_int_equal(link->other->outcome, CLOSED_BY_PEER);
}

TEST(a_peer_stopped_for_ten_seconds_connects)
{
    cluster.network.ports[B].stopped = true;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(10 * SECONDS);
    cluster.network.ports[B].stopped = false;
    cluster_run(1 * MS);
    assert_connected(link);
}

TEST(silence_fails_and_a_minute_later_a_new_link_connects)
{
    cluster.network.ports[B].down = true;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(60 * SECONDS);
    assert_failed(link, "acknowledged for 13 s");

    cluster.network.ports[B].down = false;
    link = cluster_connect(A, B);
    cluster_run(1 * MS);
    assert_connected(link);
}

TEST(a_response_that_never_arrives_fails_both_ends)
{
    cluster.to_lose[CPC_RESPONSE] = UINT_MAX;
    struct fake_link *link = cluster_connect(A, B);
    cluster_run(PATIENCE + 1 * SECONDS);
    assert_failed(link, "sent no answer");
    assert_true(link->other->closed);
}

TEST(an_unreadable_blob_fails_at_once)
{
    cluster.ranks[B].exchange.module.blob[CPC_NAME_SIZE]++;
    assert_failed(cluster_connect(A, B), "same version");
}

TEST(messages_out_of_turn_fail_the_link)
{
    struct fake_link *first = cluster_connect(A, B);
    struct fake_link *second = cluster_connect(A, B);
    cluster_run(1 * MS);
    cluster_forge(first, (struct cpc_message){.type = CPC_REQUEST});
    cluster_forge(second->other, (struct cpc_message){.type = CPC_NOT_READY});
    cluster_run(1 * MS);
    assert_failed(first->other, "out of turn");
    assert_failed(second, "out of turn");
}

TEST(a_malformed_message_is_dropped_and_counted)
{
    struct fake_link *link = cluster_connect(A, B);
    struct cpc_handshake *handshake = link->base.cpc_data;
    assert_int_equal(rdgram_send_copy(handshake->peer, "udcm\1\1", 6, NULL), 0);
    assert_int_equal(rdgram_send_copy(handshake->peer, NULL, 0, NULL), 0);
    cluster_run(1 * MS);
    assert_int_equal(cluster.ranks[B].exchange.dropped_messages, 2);
    assert_connected(link);
}

TEST(messages_survive_encoding_and_only_whole)
{
    for (int type = CPC_REQUEST; type <= CPC_CLOSE; type++) {
        struct cpc_message message = {
            .type = type, .link_number = 7, .active_port = network_address(1).port, .text = "a\nb"};
        struct cpc_message decoded;
        uint8_t bytes[CPC_MESSAGE_MAX] = {0};
        size_t length = cpc_message_encode("udcm", &message, bytes);

        for (size_t cut = 0; cut <= length + 1; cut++) {
            assert_int_equal(cpc_message_decode("udcm", bytes, cut, &decoded), cut == length);
        }
        assert_false(cpc_message_decode("xoob", bytes, length, &decoded));
        assert_true(cpc_message_decode("udcm", bytes, length, &decoded));
        assert_int_equal(decoded.type, type);
        assert_int_equal(decoded.link_number, 7);
        assert_string_equal(decoded.text, type == CPC_FAILURE ? "a?b" : "");
    }
}

TEST(storms)
{
    for (uint64_t seed = 0; seed < 150; seed++) {
        cluster_stop(NULL);
        cluster_start(&udcm_protocol, false, seed);
        cluster_storm();
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, cluster_stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(one_round_trip_connects),
        CASE(a_process_connects_to_itself),
        CASE(crossed_links_with_equal_numbers_stay_apart),
        CASE(lost_request_response_and_acknowledgements),
        CASE(duplicates_are_not_offered),
        CASE(refusal_brings_the_reply),
        CASE(passive_failure_is_explained_to_the_asker),
        CASE(active_failure_closes_the_other_end),
        CASE(closing_reaches_the_active_side_and_is_not_echoed),
        CASE(a_link_closed_before_its_turn_sends_nothing),
        CASE(withdrawal_crosses_the_response),
        CASE(a_peer_stopped_for_ten_seconds_connects),
        CASE(silence_fails_and_a_minute_later_a_new_link_connects),
        CASE(a_response_that_never_arrives_fails_both_ends),
        CASE(an_unreadable_blob_fails_at_once),
        CASE(messages_out_of_turn_fail_the_link),
        CASE(a_malformed_message_is_dropped_and_counted),
        CASE(messages_survive_encoding_and_only_whole),
        CASE(storms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
