#include "test/unit/rdgram/nodes.h"

struct network network;
struct node nodes[NODES];
struct ledger ledgers[NODES][NODES];
struct rdgram_config settings;

uint64_t token_of(unsigned node)
{
    return 0x1000 + node;
}

static unsigned node_of(const struct rdgram_peer *peer)
{
    return rdgram_peer_token(peer) - token_of(0);
}

uint8_t *make_message(unsigned number, size_t length)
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
void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length)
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

void start_node(unsigned index)
{
    struct rdgram_config config = settings;
    config.token = token_of(index);
    config.callbacks = (struct rdgram_callbacks){on_received, on_sent, on_failed};
    config.context = &nodes[index];

    rdgram_destroy(nodes[index].rdgram);
    nodes[index].rdgram = network.ports[index].rdgram = rdgram_create(&config);
    assert_non_null(nodes[index].rdgram);
}

void start_nodes(void)
{
    for (unsigned i = 0; i < NODES; i++) {
        start_node(i);
    }
}

struct rdgram_peer *peer_of(unsigned from, unsigned to)
{
    struct rdgram_peer *peer = rdgram_peer_get(nodes[from].rdgram, token_of(to));
    struct rdgram_route route = network_route(&network, from, to);
    assert_int_equal(rdgram_peer_add_route(peer, &route), 0);
    return peer;
}

int send_through(struct rdgram_peer *peer, unsigned from, size_t length)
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

void send_message(unsigned from, unsigned to, size_t length)
{
    assert_int_equal(send_through(peer_of(from, to), from, length), 0);
}

const struct rdgram_counters *counters(unsigned node)
{
    return rdgram_counters(nodes[node].rdgram);
}

void assert_all_delivered(unsigned from, unsigned to)
{
    const struct ledger *ledger = &ledgers[from][to];

    assert_int_equal(ledger->delivered, ledger->queued);
    assert_int_equal(ledger->reported, ledger->queued);
    assert_int_equal(nodes[from].failures, 0);
    assert_int_equal(rdgram_queued_messages(nodes[from].rdgram), 0);
    assert_int_equal(rdgram_queued_bytes(nodes[from].rdgram), 0);
    assert_true(rdgram_deadline(nodes[from].rdgram) == KIT_NEVER);
}

struct trap trap;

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

void set_trap(enum rdgram_packet_type type, uint64_t ordinals, uint64_t delay)
{
    trap.type = type;
    trap.ordinals = ordinals;
    trap.delay = delay;
    trap.seen = 0;
}

int set_up(void **state)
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

int tear_down(void **state)
{
    (void) state;
    for (unsigned i = 0; i < NODES; i++) {
        rdgram_destroy(nodes[i].rdgram);
        nodes[i].rdgram = NULL;
    }
    network_clear(&network);
    return 0;
}
