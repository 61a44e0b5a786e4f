/* Resolution on a subnet that does not change. */
#include "test/unit/acm/support.h"

static const char *const ways_to_node2[] = {"node2",   "NODE2", "10.0.0.2",
                                            "fd00::2", "lid 2", "gid 2"};

TEST(all_addresses_of_a_port_share_one_path_query)
{
    subnet_boot(3);
    for (size_t i = 0; i < 6; i++) {
        struct request *request = subnet_resolve(1, ways_to_node2[i]);
        assert_true(leads(request, 1, 2));
        assert_int_equal(be16toh(request_path(request)->qosclass_sl), SA_SL);
    }
    assert_int_equal(NODE(1).sent.queries, 3);
    assert_int_equal(NODE(1).sent.path_queries, 1);
    assert_int_equal(NODE(3).sent.replies + NODE(3).sent.path_queries, 0);
}

TEST(answer_has_flags_and_the_source_if_wanted)
{
    subnet_boot(2);
    struct request *request = subnet_new_request(1, "10.0.0.2");
    struct acm_ep_addr_data source = {ACM_EP_FLAG_SOURCE, ADDRESS_IPV4, .info.addr = {10, 0, 0, 1}};
    request->message.hdr.src_out = request->message.hdr.src_index = 1;
    request_fields(request)[1] = source;
    subnet_submit(1, request);
    subnet_run(0);
    assert_true(leads(request, 1, 2));
    assert_int_equal(request->message.hdr.tid, 77);
    assert_int_equal(request->message.hdr.length, 16 + 2 * 72);
    assert_int_equal(request_fields(request)[0].flags, 0x2b);
    assert_memory_equal(&request_fields(request)[1], &source, sizeof(source));
    assert_int_equal(subnet_resolve(1, "10.0.0.2")->message.hdr.length, 16 + 72);
}

TEST(simultaneous_requests_share_their_queries)
{
    struct request *requests[100];
    subnet_boot(2);
    for (size_t i = 0; i < 100; i++) {
        requests[i] = subnet_ask(1, "node2");
    }
    subnet_run(MINUTES(1));
    for (size_t i = 0; i < 100; i++) {
        assert_true(leads(requests[i], 1, 2));
    }
    assert_true(leads(subnet_ask(1, "node2"), 1, 2));
    assert_int_equal(NODE(1).sent.queries, 1);
    assert_int_equal(NODE(1).sent.path_queries, 1);
}

TEST(owner_gets_its_own_path_before_replying)
{
    subnet_boot(2);
    subnet.sa_is_slow = true;
    subnet_resolve(1, "node2");
    assert_int_equal(NODE(2).sent.path_queries, 1);
    assert_int_equal(NODE(2).sent.replies, 0);
    subnet.sa_is_slow = false;
    subnet_run(0);
    assert_int_equal(NODE(2).last_reply_sl, SA_SL);
    assert_true(leads(subnet_ask(2, "node1"), 2, 1));
}

TEST(listeners_learn_the_asker)
{
    subnet_boot(3);
    subnet_resolve(1, "node2");
    assert_true(leads(subnet_resolve(3, "node1"), 3, 1));
    assert_int_equal(NODE(3).sent.queries, 0);
}

TEST(a_longer_address_is_another_address)
{
    subnet_boot(2);
    struct request *ip = subnet_ask(2, "10.0.0.12"), *name = subnet_ask(2, "node12");
    subnet_run(3 * TRY_TIME);
    assert_int_equal(status_of(ip), ACM_STATUS_ETIMEDOUT);
    assert_int_equal(status_of(name), ACM_STATUS_ETIMEDOUT);
}

TEST(own_addresses_need_no_traffic)
{
    subnet_boot(2);
    for (size_t i = 0; i < 6; i++) {
        struct request *request = subnet_ask(2, ways_to_node2[i]);
        assert_true(leads(request, 2, 2));
        assert_int_equal(request_path(request)->mtu, sa_exactly(IBV_MTU_4096));
    }
    subnet_run(MINUTES(100000));
    assert_true(leads(subnet_ask(2, "node2"), 2, 2));
    assert_int_equal(NODE(2).sent.queries + NODE(2).sent.path_queries, 0);
}

TEST(without_loopback_we_ask_like_anybody_else)
{
    NODE(1).options.loopback_prot = false;
    subnet_boot(2);
    assert_true(leads(subnet_resolve(1, "node1"), 1, 1));
    assert_true(leads(subnet_resolve(1, "10.0.0.1"), 1, 1));
    assert_int_equal(NODE(1).sent.queries, 2);
    assert_int_equal(NODE(1).sent.path_queries, 1);
}

TEST(group_routes_use_the_best_shared_group)
{
    for (unsigned i = 1; i <= 3; i++) {
        NODE(i).options.route_prot = ROUTE_FROM_GROUP;
    }
    NODE(3).port.rate = IBV_RATE_40_GBPS;
    subnet_boot(3);
    struct request *fast = subnet_resolve(1, "node2"), *slow = subnet_resolve(1, "node3");
    assert_true(leads(fast, 1, 2) && leads(slow, 1, 3));
    assert_int_equal(request_path(fast)->rate, sa_exactly(IBV_RATE_100_GBPS));
    assert_int_equal(request_path(fast)->mtu, sa_exactly(IBV_MTU_4096));
    assert_int_equal(request_path(slow)->rate, IBV_RATE_10_GBPS);
    assert_int_equal(request_path(slow)->packetlifetime, sa_exactly(18));
    assert_int_equal(be16toh(request_path(slow)->qosclass_sl), GROUP_SL);
    assert_int_equal(NODE(1).sent.path_queries + NODE(2).sent.path_queries, 0);
}

TEST(a_refused_or_unknown_fast_group_is_done_without)
{
    NODE(1).options.route_prot = NODE(2).options.route_prot = ROUTE_FROM_GROUP;
    NODE(2).port.rate = IBV_RATE_MAX;
    subnet.refused_mtu = IBV_MTU_4096;
    subnet_boot(2);
    assert_int_equal(request_path(subnet_resolve(1, "node2"))->mtu, sa_exactly(IBV_MTU_2048));
    assert_int_equal(request_path(subnet_resolve(2, "node2"))->rate, sa_exactly(IBV_RATE_10_GBPS));
}

TEST(owner_is_silent_without_a_shared_group)
{
    subnet_boot(2);
    struct wire_message request = {.tid = 9,
                                   .destination = address_from("node2"),
                                   .source = address_from("node5"),
                                   .group_count = 1,
                                   .groups = {wire_mgid(0xffff, IBV_RATE_5_GBPS, IBV_MTU_256)}};
    uint8_t packet[WIRE_SIZE];
    wire_encode(&request, packet);
    resolver_on_packet(subnet_resolver(2), &(struct wire_sender){NODE(5).port.gid, 5, 1}, packet,
                       WIRE_SIZE);
    subnet_run(SECONDS(1));
    assert_int_equal(NODE(2).sent.replies, 0);
}

TEST(limited_and_full_members_meet_and_partitions_do_not)
{
    NODE(1).port.pkey = 0x8001;
    NODE(2).port.pkey = 0x0001;
    subnet_boot(3);
    assert_true(leads(subnet_resolve(1, "node2"), 1, 2));
    assert_true(leads(subnet_resolve(2, "10.0.0.1"), 2, 1));
    assert_int_equal(status_of(subnet_resolve(1, "node3")), NO_ANSWER);
}

TEST(no_data_before_the_join_which_is_tried_for_ever)
{
    subnet.sa_is_silent = true;
    subnet_boot(2);
    assert_int_equal(status_of(subnet_ask(1, "node2")), ACM_STATUS_ENODATA);
    subnet_run(MINUTES(60));
    assert_in_range(NODE(1).sent.joins, 100, 400);
    subnet.sa_is_silent = false;
    subnet_run(MINUTES(1));
    assert_true(leads(subnet_resolve(1, "node2"), 1, 2));
}

TEST(no_delay_misses_but_the_look_up_goes_on)
{
    subnet_boot(3);
    const char *const destinations[] = {"node2", "lid 3"};
    for (unsigned i = 0; i < 2; i++) {
        struct request *request = subnet_new_request(1, destinations[i]);
        request_fields(request)->flags |= ACM_FLAGS_NODELAY;
        assert_int_equal(status_of(subnet_submit(1, request)), ACM_STATUS_ENODATA);
        subnet_run(0);
        assert_true(leads(subnet_ask(1, destinations[i]), 1, 2 + i));
    }
}

TEST(sa_queries_pass_through_every_time)
{
    subnet_boot(2);
    for (unsigned i = 1; i <= 2; i++) {
        struct request *request = subnet_new_request(1, "lid 2");
        request->is_sa_query = true;
        subnet_submit(1, request);
        subnet_run(0);
        assert_true(leads(request, 1, 2));
        assert_int_equal(NODE(1).sent.path_queries, i);
    }
}

TEST(other_lids_of_a_port_have_their_own_paths)
{
    NODE(1).port.lmc = NODE(2).port.lmc = 2;
    NODE(1).port.lid = 16;
    NODE(2).port.lid = 20;
    subnet_boot(2);
    assert_true(leads(subnet_resolve(1, "node2"), 1, 2));
    assert_int_equal(be16toh(request_path(subnet_resolve(1, "lid 22"))->dlid), 22);
    assert_true(leads(subnet_ask(1, "node2"), 1, 2));

    struct request *request = subnet_new_request(1, "gid 2");
    request_path(request)->slid = htobe16(17);
    subnet_submit(1, request);
    subnet_run(0);
    assert_int_equal(be16toh(request_path(request)->slid), 17);
}

TEST(lost_packets_are_sent_again)
{
    subnet_boot(2);
    subnet.packets_to_lose = 1;
    subnet.mads_to_lose = 1;
    struct request *request = subnet_ask(1, "node2");
    subnet_run(3 * TRY_TIME);
    assert_true(leads(request, 1, 2));
    assert_int_equal(NODE(2).sent.path_queries, 2);
}

TEST(unknown_name_times_out_after_all_tries)
{
    subnet_boot(2);
    struct request *request = subnet_ask(1, "nobody");
    subnet_run(3 * TRY_TIME - 1);
    assert_int_equal(status_of(request), NO_ANSWER);
    subnet_run(1);
    assert_int_equal(status_of(request), ACM_STATUS_ETIMEDOUT);
    assert_int_equal(NODE(1).sent.queries, 3);
}

TEST(unknown_names_do_not_hold_up_known_ones)
{
    NODE(1).options.resolve_depth = 1;
    subnet_boot(2);
    subnet_ask(1, "nobody");
    struct request *request = subnet_resolve(1, "node2");
    assert_int_equal(NODE(1).sent.queries, 1);
    subnet_run(SECONDS(1) / 10);
    assert_true(leads(request, 1, 2));
}

static void ask_for_lids(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        char destination[16];
        snprintf(destination, sizeof(destination), "lid %u", 100 + i);
        subnet_ask(1, destination);
    }
}

TEST(silent_sa_fails_the_whole_queue_in_bounded_time)
{
    subnet_boot(1);
    subnet.sa_is_silent = true;
    ask_for_lids(1000);
    struct request *last = subnet_ask(1, "lid 2");
    assert_int_equal(NODE(1).sent.path_queries, options_defaults.sa_depth);
    subnet_run(6 * TRY_TIME);
    assert_int_equal(subnet.open_requests, 0);
    assert_int_equal(status_of(last), ACM_STATUS_ETIMEDOUT);
}

TEST(slow_sa_is_waited_for_and_its_late_reply_counts)
{
    subnet_boot(2);
    subnet.sa_is_slow = true;
    struct request *request = subnet_ask(1, "lid 2");
    subnet.sa_is_silent = true;
    subnet_run(2 * TRY_TIME + 1);
    subnet.sa_is_slow = false;
    subnet_run(0);
    assert_true(leads(request, 1, 2));
}

TEST(sa_status_reaches_the_client_and_is_not_cached)
{
    subnet_boot(2);
    assert_int_equal(status_of(subnet_resolve(1, "lid 99")), ACM_STATUS_ENODATA);
    subnet.sa_status = UMAD_SA_STATUS_NO_RESOURCES << 8;
    assert_int_equal(status_of(subnet_resolve(1, "lid 2")), ACM_STATUS_ENOMEM);
    subnet.sa_status = UMAD_STATUS_BUSY;
    struct request *request = subnet_resolve(1, "lid 2");
    subnet.sa_status = 0;
    subnet_run(TRY_TIME);
    assert_true(leads(request, 1, 2));
}

TEST(malformed_requests_are_refused)
{
    subnet_boot(1);
    struct request *request = subnet_new_request(1, "node2");
    request->message.hdr.dst_index = 8;
    assert_int_equal(status_of(subnet_submit(1, request)), ACM_STATUS_EINVAL);
    request = subnet_new_request(1, "node2");
    request_fields(request)->type = 9;
    assert_int_equal(status_of(subnet_submit(1, request)), ACM_STATUS_EDESTTYPE);
    request = subnet_new_request(1, "node2");
    request_fields(request)->info.name[0] = 0;
    assert_int_equal(status_of(subnet_submit(1, request)), ACM_STATUS_EDESTADDR);
}

TEST(counters_tell_queries_from_cache_hits)
{
    subnet_boot(3);
    subnet_resolve(3, "node2");
    subnet_resolve(1, "node2");
    subnet_resolve(1, "node2");
    subnet_resolve(1, "node3");
    subnet_resolve(1, "lid 99");
    subnet_ask(1, "nobody");
    subnet_run(MINUTES(1));
    const uint64_t all[] = {1, 5, 1, 2, 1, 3, 1}, not_the_daemons[] = {0, 0, 0, 2, 1, 3, 1};
    assert_memory_equal(resolver_counters(subnet_resolver(1)), all, sizeof(all));
    assert_memory_equal(NODE(1).daemon_counters, not_the_daemons, sizeof(all));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_SUBNET(all_addresses_of_a_port_share_one_path_query),
        ON_SUBNET(answer_has_flags_and_the_source_if_wanted),
        ON_SUBNET(simultaneous_requests_share_their_queries),
        ON_SUBNET(owner_gets_its_own_path_before_replying),
        ON_SUBNET(listeners_learn_the_asker),
        ON_SUBNET(a_longer_address_is_another_address),
        ON_SUBNET(own_addresses_need_no_traffic),
        ON_SUBNET(without_loopback_we_ask_like_anybody_else),
        ON_SUBNET(group_routes_use_the_best_shared_group),
        ON_SUBNET(a_refused_or_unknown_fast_group_is_done_without),
        ON_SUBNET(owner_is_silent_without_a_shared_group),
        ON_SUBNET(limited_and_full_members_meet_and_partitions_do_not),
        ON_SUBNET(no_data_before_the_join_which_is_tried_for_ever),
        ON_SUBNET(no_delay_misses_but_the_look_up_goes_on),
        ON_SUBNET(sa_queries_pass_through_every_time),
        ON_SUBNET(other_lids_of_a_port_have_their_own_paths),
        ON_SUBNET(lost_packets_are_sent_again),
        ON_SUBNET(unknown_name_times_out_after_all_tries),
        ON_SUBNET(unknown_names_do_not_hold_up_known_ones),
        ON_SUBNET(silent_sa_fails_the_whole_queue_in_bounded_time),
        ON_SUBNET(slow_sa_is_waited_for_and_its_late_reply_counts),
        ON_SUBNET(sa_status_reaches_the_client_and_is_not_cached),
        ON_SUBNET(malformed_requests_are_refused),
        ON_SUBNET(counters_tell_queries_from_cache_hits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
