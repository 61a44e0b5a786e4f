/* Usage: noise MLID NAME COUNT
 * Multicasts COUNT packets to the default group: requests for NAME and replies, damaged or cut
 * short, random bytes, and a few that are too long for a provider's buffers. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/mca/common/kit/random.h"
#include "test/acm/raw.h"

static size_t make_packet(struct kit_prng *random, const char *name, uint8_t packet[RAW_MAX_SIZE])
{
    struct wire_message message = {
        .is_reply = kit_prng_below(random, 4) == 0,
        .group_count = 1,
        .groups = {wire_mgid(0xffff, IBV_RATE_10_GBPS, IBV_MTU_2048)},
    };
    require(address_parse(&message.destination, name) || address_parse(&message.source, "stranger"),
            "parsing the name");
    kit_prng_fill(random, packet, RAW_MAX_SIZE);
    uint64_t kind = kit_prng_below(random, 500);
    if (kind == 0) {
        return WIRE_SIZE + 1 + kit_prng_below(random, RAW_MAX_SIZE - WIRE_SIZE);
    }
    if (kind < 100) {
        return WIRE_SIZE;
    }
    wire_encode(&message, packet);
    if (kind < 200) {
        return kit_prng_below(random, WIRE_SIZE);
    }
    packet[16 + kit_prng_below(random, 5)] = kit_prng_below(random, kind < 400 ? 8 : 256);
    kit_prng_fill(random, packet + 88, kit_prng_below(random, ACM_MAX_ADDRESS + 1));
    return WIRE_SIZE;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: noise MLID NAME COUNT");
    }
    static struct raw raw;
    raw_open(&raw);
    struct wire_sender group = {wire_mgid(0xffff, IBV_RATE_10_GBPS, IBV_MTU_2048),
                                strtoul(argv[1], NULL, 0), 0xffffff};
    struct kit_prng random = {1};
    for (int left = atoi(argv[3]); left > 0; left--) {
        uint8_t packet[RAW_MAX_SIZE];
        raw_send(&raw, &group, packet, make_packet(&random, argv[2], packet));
        if (left % 32 == 0) {
            usleep(1000);
        }
    }
    return 0;
}
