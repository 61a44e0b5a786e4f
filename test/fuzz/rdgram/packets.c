/* Plays a script of packets, sends, pauses and waits to one endpoint. */
#include <errno.h>
#include <stdlib.h>

#include "opal/mca/common/rdgram/rdgram.h"
#include "opal/mca/common/rdgram/wire.h"

enum {
    TOKEN = 7,
    PEERS = 2,
    MAX_MESSAGE = 4096
};

static const uint8_t zeros[MAX_MESSAGE];
static bool link_full;
static size_t unreported;

static int transmit(struct rdgram_link *link, const struct rdgram_address *to, const void *bytes,
                    size_t length)
{
    struct rdgram_packet packet;
    struct kit_reader token = kit_reader_on((const uint8_t *) bytes + 8, 8);

    (void) link;
    (void) to;
    if (rdgram_decode(bytes, length, kit_get_u64(&token), &packet) != RDGRAM_PACKET_GOOD) {
        abort();
    }
    return link_full ? -EAGAIN : 0;
}

static struct rdgram_link wire = {transmit};

static void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length)
{
    (void) context;
    if (length > MAX_MESSAGE) {
        abort();
    }
    if (length > 0 && ((uint8_t *) data)[length - 1] == 0xff) {
        rdgram_peer_forget(peer);
    }
    free(data);
}

static void on_sent(void *context, struct rdgram_peer *peer, void *cookie, int status)
{
    (void) context;
    (void) peer;
    (void) cookie;
    (void) status;
    unreported--;
}

/* A well-formed header with small numbers in it gets deep much sooner than raw bytes do. */
static size_t compose(struct kit_reader *script, uint64_t from, uint8_t *bytes)
{
    struct rdgram_packet packet = {.size_limit = RDGRAM_MIN_PACKET, .to = TOKEN, .from = from};

    packet.type = RDGRAM_DATA + kit_get_u8(script) % 3;
    packet.stream = kit_get_u8(script) % 4;
    if (packet.type != RDGRAM_DATA) {
        packet.ack.next = kit_get_u8(script);
        packet.ack.echo = kit_get_u16(script);
        packet.ack.held = kit_get_u8(script);
        return rdgram_encode_header(&packet, bytes);
    }
    packet.data.sequence = kit_get_u8(script);
    packet.data.oldest = kit_get_u8(script);
    packet.data.remaining = kit_get_u8(script);
    packet.data.length = kit_get_u8(script);
    size_t header = rdgram_encode_header(&packet, bytes);
    memset(bytes + header, kit_get_u8(script), packet.data.length);
    return header + packet.data.length;
}

static void play(struct rdgram *rdgram, struct kit_reader *script, uint64_t *now)
{
    uint8_t action = kit_get_u8(script);
    uint8_t argument = kit_get_u8(script);
    struct rdgram_route route = {.link = &wire, .address.qpn = action / 8};
    struct rdgram_peer *peer = rdgram_peer_get(rdgram, argument % PEERS);
    uint8_t bytes[RDGRAM_MAX_PACKET];
    const uint8_t *raw;

    switch (action % 8) {
    case 0:
        if ((raw = kit_get_view(script, argument))) {
            rdgram_input(rdgram, &route, raw, argument, *now);
        }
        break;
    case 1:
        rdgram_input(rdgram, &route, bytes, compose(script, argument % PEERS, bytes), *now);
        break;
    case 2:
        rdgram_peer_add_route(peer, &route);
        unreported += rdgram_send_copy(peer, zeros, argument * 16, NULL) == 0;
        break;
    case 3:
        rdgram_peer_pause(peer);
        break;
    case 4:
        rdgram_peer_resume(peer);
        break;
    case 5:
        link_full = argument & 1;
        break;
    default:
        *now += argument * argument * 10;
        rdgram_step(rdgram, *now);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct rdgram_config config = {.token = TOKEN,
                                         .give_up_us = 1000000,
                                         .max_message = MAX_MESSAGE,
                                         .max_held_bytes = 2048,
                                         .callbacks = {.received = on_received, .sent = on_sent}};
    struct rdgram *rdgram = rdgram_create(&config);
    struct kit_reader script = kit_reader_on(data, size);
    uint64_t now = 1;

    link_full = false;
    while (kit_reader_left(&script) > 0) {
        play(rdgram, &script, &now);
    }
    rdgram_destroy(rdgram);
    if (unreported != 0) {
        abort();
    }
    return 0;
}
