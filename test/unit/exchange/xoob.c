/* Each row of xoob's state table, with its packets lost, duplicated and crossed. */
#include "test/unit/exchange/cluster.h"

#include <errno.h>

#include "opal/mca/cpc/xoob/xoob.h"

/* S and T send, from nodes 0 and 2. A, B and C are the ranks of node 1. */
enum {
    S = 0,
    A = RANKS_PER_NODE,
    B,
    C,
    T,
    S_NODE = 0,
    TARGET_NODE = 1
};

#define SETTLE (3 * SECONDS)

static int clean(void **state)
{
    (void) state;
    cluster_start(&xoob_protocol, true, 1);
    return 0;
}

/* The first two of each kind of message are lost, and as many acknowledgements. */
static int lossy(void **state)
{
    clean(state);
    for (int type = CPC_REQUEST; type <= CPC_CLOSE; type++) {
        cluster.to_lose[type] = 2;
    }
    cluster.acks_to_lose = 2;
    return 0;
}

/* Every packet comes twice in any order, and a third time seconds later. */
static int duplicating(void **state)
{
    clean(state);
    cluster.network.duplicate_percent = cluster.network.straggler_percent = 100;
    cluster.network.jitter = 500;
    return 0;
}

static struct fake_link *connected(unsigned from, unsigned to)
{
    struct fake_link *link = cluster_connect(from, to);
    cluster_run(SETTLE);
    assert_connected(link);
    return link;
}

static void assert_one_pair_of_qps(void)
{
    assert_int_equal(count_qps(S_NODE, IBV_QPT_XRC_SEND), 1);
    assert_int_equal(count_qps(TARGET_NODE, IBV_QPT_XRC_RECV), 1);
}

/* The rank closes its end, and with it the receive QP, unknown to the sender. */
static void vanish(struct fake_link *link)
{
    cluster.network.ports[link->other->rank].down = true;
    cluster_close(link->other);
}

TEST(first_peer_founds_one_direction)
{
    connected(S, A);
    assert_one_pair_of_qps();
    assert_int_equal(count_qps(TARGET_NODE, IBV_QPT_XRC_SEND), 0);
    assert_int_equal(cluster.transmitted[CPC_XRC_REQUEST], 0);
}

TEST(later_peer_opens_the_same_qp)
{
    connected(S, A);
    struct fake_link *later = connected(S, B);
    assert_one_pair_of_qps();
    assert_int_equal(qp_of(later->other)->references, 2);
}

TEST(sharing_needs_no_path_from_the_driver)
{
    cluster.query_omits_path = true;
    connected(S, A);
    connected(S, B);
    assert_one_pair_of_qps();
}

TEST(peers_wait_while_the_node_connects)
{
    cluster.network.ports[A].stopped = true;
    struct fake_link *links[] = {cluster_connect(S, A), cluster_connect(S, B),
                                 cluster_connect(S, C), cluster_connect(S, A)};
    cluster_run(SETTLE);
    assert_null(links[1]->other);

    cluster.network.ports[A].stopped = false;
    cluster_run(SETTLE);
    for (int i = 0; i < 4; i++) {
        assert_connected(links[i]);
    }
    assert_one_pair_of_qps();
}

TEST(a_waiting_link_can_be_closed)
{
    struct fake_link *founder = cluster_connect(S, A);
    struct fake_link *waiting = cluster_connect(S, B);
    cluster_run(1);
    cluster_close(waiting);
    cluster_run(SETTLE);
    assert_connected(founder);
    assert_null(waiting->other);
}

static void assert_successor_founds(void (*end_founder)(struct fake_link *), enum outcome outcome)
{
    struct fake_link *founder = cluster_connect(S, A);
    struct fake_link *second = cluster_connect(S, B);
    struct fake_link *third = cluster_connect(S, C);

    cluster_run(1);
    end_founder(founder);
    cluster_run(PATIENCE + SETTLE);
    assert_int_equal(founder->outcome, outcome);
    assert_connected(second);
    assert_connected(third);
    assert_one_pair_of_qps();
}

static void refuse(struct fake_link *link)
{
    cluster.ranks[link->base.peer_vpid].refuses = true;
}

static void run_out_of_qps(struct fake_link *link)
{
    cluster.ranks[link->base.peer_vpid].create_status = -ENOMEM;
}

static void fall_silent(struct fake_link *link)
{
    cluster.network.ports[link->base.peer_vpid].down = true;
}

TEST(founder_is_closed)
{
    assert_successor_founds(cluster_close, PENDING);
}

TEST(founder_is_refused)
{
    assert_successor_founds(refuse, REFUSED);
}

TEST(founder_gets_no_receive_qp)
{
    assert_successor_founds(run_out_of_qps, FAILED);
    assert_failed(&cluster.links[0], "the peer reports: could not create an XRC receive QP");
}

TEST(founder_times_out)
{
    assert_successor_founds(fall_silent, FAILED);
}

TEST(no_send_qp_fails_every_link)
{
    cluster.ranks[S].create_status = -ENOMEM;
    struct fake_link *first = cluster_connect(S, A);
    struct fake_link *second = cluster_connect(S, B);
    cluster_run(1);
    assert_failed(first, "could not create an XRC send QP");
    assert_failed(second, "could not create an XRC send QP");
}

TEST(a_dead_node_fails_all_its_links_in_bounded_time)
{
    cluster.network.ports[A].down = true;
    for (int i = 0; i < 20; i++) {
        cluster_connect(S, A);
    }
    cluster_run(4 * PATIENCE);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(cluster.links[i].outcome, FAILED);
    }
    assert_failed(&cluster.links[19], "was not set up");
}

TEST(a_refused_or_silent_later_peer_leaves_its_siblings_alone)
{
    struct fake_link *founder = connected(S, A);
    struct fake_link *refused = cluster_connect(S, B);
    struct fake_link *silent = cluster_connect(S, C);

    refuse(refused);
    fall_silent(silent);
    cluster_run(PATIENCE + SETTLE);
    assert_int_equal(refused->outcome, REFUSED);
    assert_int_equal(silent->outcome, FAILED);
    assert_connected(founder);
}

TEST(the_qps_outlive_their_founder)
{
    struct fake_link *founder = connected(S, A);
    struct fake_link *sibling = connected(S, B);

    cluster_close(founder->other);
    cluster_run(SETTLE);
    assert_int_equal(founder->outcome, CLOSED_BY_PEER);
    assert_ptr_equal(qp_of(connected(S, C)), qp_of(sibling));
    assert_connected(sibling);
}

TEST(the_last_link_closes_the_node)
{
    cluster_close(connected(S, A));
    cluster_run(SETTLE);
    assert_int_equal(count_qps(TARGET_NODE, IBV_QPT_XRC_RECV), 0);
    connected(S, B);
    assert_int_equal(cluster.transmitted[CPC_XRC_REQUEST], 0);
}

TEST(not_ready_starts_again_from_closed)
{
    struct fake_link *old = connected(S, A);
    vanish(old);
    assert_ptr_not_equal(qp_of(connected(S, B)), qp_of(old));
    assert_true(cluster.transmitted[CPC_NOT_READY] > 0);
}

TEST(two_not_ready_found_one_qp)
{
    vanish(connected(S, A));
    struct fake_link *first = cluster_connect(S, B);
    struct fake_link *second = cluster_connect(S, C);
    cluster_run(SETTLE);
    assert_connected(first);
    assert_connected(second);
    assert_ptr_equal(qp_of(first), qp_of(second));
}

TEST(late_not_ready_spares_the_new_qp)
{
    struct fake_link *old = connected(S, A);
    struct fake_link *first = cluster_connect(S, B);
    struct fake_link *late = cluster_connect(S, C);

    vanish(old);
    cluster.network.ports[C].stopped = true;
    cluster_run(SETTLE);
    cluster_close(old);
    cluster.network.ports[C].stopped = false;
    cluster_run(SETTLE);
    assert_connected(late);
    assert_connected(first);
    assert_one_pair_of_qps();
}

/* T's send QP has the same number as S's, and its receive QP takes the vanished one's number. */
TEST(a_reused_qp_number_is_not_mistaken)
{
    struct fake_link *old = connected(S, A);
    uint32_t number = old->other->base.qp->qp_num;

    vanish(old);
    struct fake_link *stranger = connected(T, C);
    assert_int_equal(stranger->other->base.qp->qp_num, number);
    assert_int_equal(stranger->base.qp->qp_num, old->base.qp->qp_num);
    connected(S, B);
    assert_int_equal(qp_of(stranger->other)->references, 1);
}

TEST(a_broken_receive_qp_is_not_joined)
{
    struct fake_link *old = connected(S, A);
    qp_of(old->other)->broken = true;
    assert_false(qp_of(connected(S, B)->other)->broken);
}

TEST(a_broken_send_qp_is_not_shared)
{
    qp_of(connected(S, A))->broken = true;
    assert_false(qp_of(connected(S, B))->broken);
}

TEST(a_rank_that_can_open_nothing_founds_its_own)
{
    connected(S, A);
    cluster.ranks[B].open_status = -EACCES;
    connected(S, B);
}

TEST(not_ready_without_a_sequel_times_out)
{
    vanish(connected(S, A));
    cluster.to_lose[CPC_REQUEST] = cluster.to_lose[CPC_WITHDRAW] = UINT_MAX;
    struct fake_link *link = cluster_connect(S, B);
    cluster_run(4 * PATIENCE);
    assert_failed(link, "acknowledged");
    assert_failed(link->other, "was not set up");
}

TEST(restarts_are_bounded)
{
    struct fake_link *founder = connected(S, A);
    struct fake_link *link = cluster_connect(S, B);

    cluster.ranks[B].open_status = -EACCES;
    for (int round = 0; round < 9; round++) {
        assert_int_equal(link->outcome, PENDING);
        cluster.network.ports[B].stopped = true;
        cluster_run(1);
        qp_of(founder)->broken = true;
        founder = connected(S, A);
        cluster.network.ports[B].stopped = false;
        cluster_run(cluster.network.latency + 1);
    }
    assert_failed(link, "could open none of 9");
}

TEST(all_to_all_at_once_takes_one_send_qp_a_node)
{
    for (unsigned pair = 0; pair < RANKS * RANKS; pair++) {
        cluster_connect(pair / RANKS, pair % RANKS);
    }
    cluster_run(SETTLE);
    for (unsigned pair = 0; pair < RANKS * RANKS; pair++) {
        assert_connected(&cluster.links[pair]);
    }
    for (unsigned node = 0; node < NODES; node++) {
        assert_int_equal(count_qps(node, IBV_QPT_XRC_SEND), RANKS_PER_NODE * NODES);
        assert_int_equal(count_qps(node, IBV_QPT_XRC_RECV), RANKS);
    }
}

TEST(storms)
{
    unsigned not_ready = 0;

    for (uint64_t seed = 0; seed < 200; seed++) {
        cluster_stop(NULL);
        cluster_start(&xoob_protocol, true, seed);
        cluster_storm();
        not_ready += cluster.transmitted[CPC_NOT_READY];
    }
    assert_true(not_ready > 20);
}

#define CASE(name, weather)                                                                        \
    {                                                                                              \
#name " (" #weather ")", name, weather, cluster_stop, NULL                                 \
    }
#define CASES(name) CASE(name, clean), CASE(name, lossy), CASE(name, duplicating)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASES(first_peer_founds_one_direction),
        CASES(later_peer_opens_the_same_qp),
        CASE(sharing_needs_no_path_from_the_driver, clean),
        CASES(peers_wait_while_the_node_connects),
        CASES(a_waiting_link_can_be_closed),
        CASES(founder_is_closed),
        CASES(founder_is_refused),
        CASES(founder_gets_no_receive_qp),
        CASES(founder_times_out),
        CASES(no_send_qp_fails_every_link),
        CASES(a_dead_node_fails_all_its_links_in_bounded_time),
        CASES(a_refused_or_silent_later_peer_leaves_its_siblings_alone),
        CASES(the_qps_outlive_their_founder),
        CASES(the_last_link_closes_the_node),
        CASES(not_ready_starts_again_from_closed),
        CASES(two_not_ready_found_one_qp),
        CASES(late_not_ready_spares_the_new_qp),
        CASES(a_reused_qp_number_is_not_mistaken),
        CASES(a_broken_receive_qp_is_not_joined),
        CASES(a_broken_send_qp_is_not_shared),
        CASES(a_rank_that_can_open_nothing_founds_its_own),
        CASES(not_ready_without_a_sequel_times_out),
        CASES(all_to_all_at_once_takes_one_send_qp_a_node),
        CASE(restarts_are_bounded, clean),
        CASE(storms, clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
