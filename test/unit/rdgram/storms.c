/* The protocol, through seeded storms of faults. */
#include "test/unit/rdgram/nodes.h"

static uint64_t draw(uint64_t bound)
{
    return kit_prng_below(&network.prng, bound);
}

/* Sequence numbers and stamps both wrap within the first few dozen packets. */
static void start_storm(uint64_t seed)
{
    tear_down(NULL);
    set_up(NULL);
    network.prng.state = seed;
    network.now = (UINT64_C(1) << 32) - draw(20 * MS);
    network.jitter = draw(3) * 200;
    network.loss_percent = draw(31);
    network.duplicate_percent = draw(21);
    network.straggler_percent = draw(3);
    settings.incarnation = (UINT64_C(1) << 32) - 1 - draw(80);
    settings.packet_size = RDGRAM_MIN_PACKET << draw(3);
    settings.window = 1 + draw(RDGRAM_MAX_WINDOW);
    settings.max_held_bytes = draw(4) ? 0 : 2000;
}

static void disturb(uint64_t longest_wait)
{
    unsigned from = draw(NODES);
    unsigned to = draw(NODES);

    switch (draw(12)) {
    case 0:
        rdgram_peer_pause(peer_of(from, to));
        break;
    case 1:
        rdgram_peer_resume(peer_of(from, to));
        break;
    case 2:
        network.ports[from].down = draw(3) == 0;
        break;
    case 3:
        network.ports[from].full = draw(3) == 0;
        break;
    default:
        /* Long enough that no two are alike. */
        send_message(from, to, 8 + draw(draw(8) ? 300 : 8000));
    }
    network_run(&network, draw(longest_wait));
}

static void calm_down(void)
{
    for (unsigned from = 0; from < NODES; from++) {
        network.ports[from].down = network.ports[from].full = false;
        for (unsigned to = 0; to < NODES; to++) {
            rdgram_peer_resume(peer_of(from, to));
        }
    }
    network_run(&network, 600 * SECONDS);
}

TEST(storms_lose_and_repeat_nothing)
{
    for (uint64_t seed = 0; seed < 150; seed++) {
        start_storm(seed);
        start_nodes();
        for (int i = 0; i < 120; i++) {
            disturb(2 * MS);
        }
        calm_down();
        for (unsigned pair = 0; pair < NODES * NODES; pair++) {
            assert_all_delivered(pair / NODES, pair % NODES);
        }
    }
}

TEST(streams_given_up_in_storms_keep_order_and_tell_the_truth)
{
    unsigned failures = 0;

    for (uint64_t seed = 0; seed < 100; seed++) {
        start_storm(seed);
        settings.give_up_us = 200 * MS;
        start_nodes();
        for (int i = 0; i < 120; i++) {
            disturb(50 * MS);
        }
        calm_down();
        for (unsigned pair = 0; pair < NODES * NODES; pair++) {
            const struct ledger *ledger = &ledgers[pair / NODES][pair % NODES];
            assert_int_equal(ledger->reported, ledger->queued);
        }
        failures += nodes[A].failures;
    }
    assert_true(failures > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(storms_lose_and_repeat_nothing),
        CASE(streams_given_up_in_storms_keep_order_and_tell_the_truth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
