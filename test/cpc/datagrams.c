/*
 * rdgram over the first port of the first device, without MPI.
 *
 *   datagrams receive CARD PACKET_SIZE   writes its address to CARD; checks messages until killed
 *   datagrams send CARD STOP             sends checked messages until the file STOP exists
 *   datagrams stray CARD                 sends a short, a foreign and an oversized packet
 */
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/mca/common/kit/random.h"
#include "opal/mca/common/rdgram/port.h"

enum {
    LONGEST_MESSAGE = 100000,
    MOST_QUEUED = 8
};

struct card {
    uint64_t token;
    struct rdgram_address address;
};

static struct hca_device_list devices;
static struct hca_port hca;
static struct rdgram *rdgram;
static struct rdgram_port *port;
static struct card own;
static uint64_t message_number;

static size_t make_message(uint8_t *bytes)
{
    struct kit_prng prng = {message_number++};
    size_t length = 1 + kit_prng_below(&prng, kit_prng_below(&prng, 4) ? 500 : LONGEST_MESSAGE);

    kit_prng_fill(&prng, bytes, length);
    return length;
}

static void print_counters(void)
{
    const struct rdgram_counters *counters = rdgram_counters(rdgram);

    printf("sent=%" PRIu64 " received=%" PRIu64 " retransmits=%" PRIu64 " short=%" PRIu64
           " foreign=%" PRIu64 " pinned=%zu\n",
           counters->messages_sent, counters->messages_received, counters->retransmits,
           counters->dropped_short, counters->dropped_foreign, rdgram_port_pinned_bytes(port));
}

/* An empty message is the last. */
static void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length)
{
    static uint8_t expected[LONGEST_MESSAGE];

    (void) context;
    (void) peer;
    if (length == 0) {
        print_counters();
    } else if (make_message(expected) != length || memcmp(expected, data, length) != 0) {
        errx(1, "message %" PRIu64 " is wrong", message_number - 1);
    } else if (message_number % 50 == 0) {
        puts("progress");
    }
    free(data);
}

static void on_failed(void *context, struct rdgram_peer *peer, int status)
{
    (void) context;
    (void) peer;
    errx(1, "the stream failed: %s", strerror(-status));
}

static void open_endpoint(uint32_t packet_size)
{
    const char *failed_step;

    if (hca_device_list_get(&devices) != 0 || devices.count == 0 ||
        hca_device_open(&devices.devices[0]) != 0 ||
        hca_port_query(&devices.devices[0], 1, NULL, &hca) != 0) {
        errx(1, "no usable port");
    }
    own.token = kit_random_u64();
    rdgram = rdgram_create(
        &(struct rdgram_config){.token = own.token,
                                .packet_size = packet_size,
                                .callbacks = {.received = on_received, .failed = on_failed}});
    if (!rdgram) {
        err(1, "rdgram_create");
    }
    int status = rdgram_port_open(rdgram, &hca, &(struct rdgram_port_config){.send_count = 4},
                                  &port, &failed_step);
    if (status != 0) {
        errx(1, "could not %s: %s", failed_step, strerror(-status));
    }
    own.address = rdgram_port_address(port);
}

static void turn(void)
{
    struct pollfd input = {.fd = rdgram_port_fd(port), .events = POLLIN};

    poll(&input, 1, kit_poll_timeout_ms(kit_now_us(), rdgram_deadline(rdgram)));
    rdgram_port_poll(port, kit_now_us());
    rdgram_step(rdgram, kit_now_us());
}

static void receive_messages(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file || fwrite(&own, sizeof(own), 1, file) != 1 || fclose(file) != 0) {
        err(1, "%s", path);
    }
    for (;;) {
        turn();
    }
}

static struct card read_card(const char *path)
{
    struct card card;
    FILE *file = fopen(path, "r");

    if (!file || fread(&card, sizeof(card), 1, file) != 1 || fclose(file) != 0) {
        errx(1, "cannot read %s", path);
    }
    return card;
}

static void send_one(struct rdgram_peer *peer, const void *bytes, size_t length, size_t backlog)
{
    if (rdgram_send_copy(peer, bytes, length, NULL) != 0) {
        errx(1, "a send was refused");
    }
    while (rdgram_queued_messages(rdgram) > backlog) {
        turn();
    }
}

static void send_messages(struct card card, const char *stop)
{
    static uint8_t bytes[LONGEST_MESSAGE];
    struct rdgram_route route = rdgram_port_route(port, &card.address);
    struct rdgram_peer *peer = rdgram_peer_get(rdgram, card.token);

    if (!peer || rdgram_peer_add_route(peer, &route) != 0) {
        errx(1, "out of memory");
    }
    while (access(stop, F_OK) != 0) {
        send_one(peer, bytes, make_message(bytes), MOST_QUEUED);
    }
    send_one(peer, NULL, 0, 0);
    print_counters();
}

static void send_strays(struct card card)
{
    static const uint8_t zeros[2 * RDGRAM_MIN_PACKET];
    const size_t lengths[] = {3, 100, sizeof(zeros)};
    struct rdgram_link *link = rdgram_port_route(port, &card.address).link;

    for (size_t i = 0; i < sizeof(lengths) / sizeof(lengths[0]); i++) {
        if (link->transmit(link, &card.address, zeros, lengths[i]) != 0) {
            errx(1, "a packet was refused");
        }
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    if (argc == 4 && strcmp(argv[1], "receive") == 0) {
        open_endpoint(strtoul(argv[3], NULL, 10));
        receive_messages(argv[2]);
    } else if (argc == 4 && strcmp(argv[1], "send") == 0) {
        open_endpoint(0);
        send_messages(read_card(argv[2]), argv[3]);
    } else if (argc == 3 && strcmp(argv[1], "stray") == 0) {
        open_endpoint(0);
        send_strays(read_card(argv[2]));
    } else {
        errx(2, "usage: datagrams receive CARD PACKET_SIZE | send CARD STOP | stray CARD");
    }
    rdgram_port_close(port);
    rdgram_destroy(rdgram);
    hca_device_list_free(&devices);
    return 0;
}
