/* The protocol, through one named fault at a time and then through seeded storms of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdlib.h>

#include "test/unit/rdgram/network.h"

enum {
    A,
    B,
    C,
    NODES,
    MAX_MESSAGES = 512,
    PAYLOAD = RDGRAM_MIN_PACKET - RDGRAM_DATA_HEADER_SIZE
};

/* What one node has sent to another. A message's bytes follow from its number. */
struct ledger {
    unsigned queued;
    unsigned reported;
    unsigned delivered;
    unsigned next_deliverable;
    size_t lengths[MAX_MESSAGES];
    int statuses[MAX_MESSAGES];
    bool arrived[MAX_MESSAGES];
};

struct node {
    struct rdgram *rdgram;
    unsigned failures;
    int last_failure;
    void (*after_receive)(struct rdgram_peer *peer);
    void (*after_sent)(struct rdgram_peer *peer);
};

static struct network network;
static struct node nodes[NODES];
static struct ledger ledgers[NODES][NODES];
static struct rdgram_config settings;

static uint64_t token_of(unsigned node)
{
    return 0x1000 + node;
}

static unsigned node_of(const struct rdgram_peer *peer)
{
    return rdgram_peer_token(peer) - token_of(0);
}

static uint8_t *make_message(unsigned number, size_t length)
{
    uint8_t *bytes = malloc(length + 1);
    kit_prng_fill(&(struct kit_prng){number}, bytes, length);
    return bytes;
}

static bool is_message(unsigned number, size_t length, const void *data, size_t data_length)
{
    if (length != data_length || length == 0) {
        return length == data_length;
    }
    uint8_t *expected = make_message(number, length);
    bool same = memcmp(expected, data, length) == 0;
    free(expected);
    return same;
}

/* Each arrival must be the next message, skipping only those whose sender was told of a failure. */
static void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length)
{
    struct node *node = context;
    struct ledger *ledger = &ledgers[node_of(peer)][node - nodes];
    unsigned number = ledger->next_deliverable;

    for (;; number++) {
        assert_true(number < ledger->queued);
        if (is_message(number, ledger->lengths[number], data, length)) {
            break;
        }
        assert_int_not_equal(ledger->statuses[number], 0);
    }
    ledger->arrived[number] = true;
    ledger->next_deliverable = number + 1;
    ledger->delivered++;
    free(data);
    if (node->after_receive) {
        node->after_receive(peer);
    }
}

static void on_sent(void *context, struct rdgram_peer *peer, void *cookie, int status)
{
    struct node *node = context;
    struct ledger *ledger = &ledgers[node - nodes][node_of(peer)];

    assert_ptr_equal(cookie, &ledger->lengths[ledger->reported]);
    assert_true(status != 0 || ledger->arrived[ledger->reported]);
    ledger->statuses[ledger->reported++] = status;
    if (node->after_sent) {
        node->after_sent(peer);
    }
}

static void on_failed(void *context, struct rdgram_peer *peer, int status)
{
    struct node *node = context;
    (void) peer;
    node->failures++;
    node->last_failure = status;
}

static void start_node(unsigned index)
{
    struct rdgram_config config = settings;
    config.token = token_of(index);
    config.callbacks = (struct rdgram_callbacks){on_received, on_sent, on_failed};
    config.context = &nodes[index];

    rdgram_destroy(nodes[index].rdgram);
    nodes[index].rdgram = network.ports[index].rdgram = rdgram_create(&config);
    assert_non_null(nodes[index].rdgram);
}

static void start_nodes(void)
{
    for (unsigned i = 0; i < NODES; i++) {
        start_node(i);
    }
}

static struct rdgram_peer *peer_of(unsigned from, unsigned to)
{
    struct rdgram_peer *peer = rdgram_peer_get(nodes[from].rdgram, token_of(to));
    struct rdgram_route route = network_route(&network, from, to);
    assert_int_equal(rdgram_peer_add_route(peer, &route), 0);
    return peer;
}

static int send_through(struct rdgram_peer *peer, unsigned from, size_t length)
{
    struct ledger *ledger = &ledgers[from][node_of(peer)];
    uint8_t *bytes = make_message(ledger->queued, length);

    assert_true(ledger->queued < MAX_MESSAGES);
    ledger->lengths[ledger->queued] = length;
    int status = rdgram_send_copy(peer, bytes, length, &ledger->lengths[ledger->queued]);
    ledger->queued += status == 0;
    free(bytes);
    return status;
}

static void send_message(unsigned from, unsigned to, size_t length)
{
    assert_int_equal(send_through(peer_of(from, to), from, length), 0);
}

static const struct rdgram_counters *counters(unsigned node)
{
    return rdgram_counters(nodes[node].rdgram);
}

static void assert_all_delivered(unsigned from, unsigned to)
{
    const struct ledger *ledger = &ledgers[from][to];

    assert_int_equal(ledger->delivered, ledger->queued);
    assert_int_equal(ledger->reported, ledger->queued);
    assert_int_equal(nodes[from].failures, 0);
    assert_int_equal(rdgram_queued_messages(nodes[from].rdgram), 0);
    assert_int_equal(rdgram_queued_bytes(nodes[from].rdgram), 0);
    assert_true(rdgram_deadline(nodes[from].rdgram) == KIT_NEVER);
}

/* The filter acts on the packets of one type whose ordinals are set in a mask, and keeps a copy. */
static struct {
    enum rdgram_packet_type type;
    uint64_t ordinals;
    uint64_t delay; /* 0 drops */
    unsigned seen;
    struct network_packet caught;
    size_t longest;
} trap;

static bool spring_trap(struct network *on, struct network_packet *packet)
{
    (void) on;
    trap.longest = packet->length > trap.longest ? packet->length : trap.longest;
    if (packet->decoded.type != trap.type || trap.seen >= 64 ||
        !(trap.ordinals >> trap.seen++ & 1)) {
        return true;
    }
    trap.caught = *packet;
    packet->arrival += trap.delay;
    return trap.delay > 0;
}

static void set_trap(enum rdgram_packet_type type, uint64_t ordinals, uint64_t delay)
{
    trap.type = type;
    trap.ordinals = ordinals;
    trap.delay = delay;
    trap.seen = 0;
}

static int set_up(void **state)
{
    (void) state;
    network_init(&network, 1);
    network.filter = spring_trap;
    memset(&trap, 0, sizeof(trap));
    memset(nodes, 0, sizeof(nodes));
    memset(ledgers, 0, sizeof(ledgers));
    settings = (struct rdgram_config){.packet_size = RDGRAM_MIN_PACKET, .incarnation = 1000};
    start_nodes();
    return 0;
}

static int tear_down(void **state)
{
    (void) state;
    for (unsigned i = 0; i < NODES; i++) {
        rdgram_destroy(nodes[i].rdgram);
        nodes[i].rdgram = NULL;
    }
    network_clear(&network);
    return 0;
}

#define TEST(name) static void name(__attribute__((unused)) void **state)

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

static void catch_data_packet(void)
{
    set_trap(RDGRAM_DATA, 1, 0);
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
}

TEST(short_packets_are_dropped_and_counted)
{
    catch_data_packet();
    size_t whole = trap.caught.length;
    for (trap.caught.length = 0; trap.caught.length < whole; trap.caught.length++) {
        network_inject(&network, &trap.caught, 0);
    }
    network_run(&network, 1 * MS);
    assert_int_equal(counters(B)->dropped_short, whole);
    assert_int_equal(counters(B)->packets_sent + ledgers[A][B].delivered, 0);
}

static void inject_with_byte_flipped(size_t offset)
{
    struct network_packet packet = trap.caught;
    packet.bytes[offset] ^= 0x41;
    network_inject(&network, &packet, 0);
    network_run(&network, 1 * MS);
}

TEST(foreign_packets_are_dropped_and_counted)
{
    catch_data_packet();
    inject_with_byte_flipped(0);  /* magic */
    inject_with_byte_flipped(2);  /* version */
    inject_with_byte_flipped(15); /* token */
    assert_int_equal(counters(B)->dropped_foreign, 3);
    assert_int_equal(counters(B)->packets_sent + ledgers[A][B].delivered, 0);
}

TEST(inconsistent_packets_are_dropped_and_counted)
{
    catch_data_packet();
    inject_with_byte_flipped(3);  /* type */
    inject_with_byte_flipped(32); /* sequence, far outside the window */
    assert_int_equal(counters(B)->dropped_invalid, 2);

    set_trap(RDGRAM_ACK, 1, 0);
    network_run(&network, 60 * MS);
    inject_with_byte_flipped(33); /* acknowledges what was never sent */
    inject_with_byte_flipped(47); /* holds what was never sent */
    assert_int_equal(counters(A)->dropped_invalid, 2);
    assert_int_equal(ledgers[A][B].reported, 0);
}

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

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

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
        CASE(short_packets_are_dropped_and_counted),
        CASE(foreign_packets_are_dropped_and_counted),
        CASE(inconsistent_packets_are_dropped_and_counted),
        CASE(storms_lose_and_repeat_nothing),
        CASE(streams_given_up_in_storms_keep_order_and_tell_the_truth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
