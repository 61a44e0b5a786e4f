#include "contrib/acm/rate.h"

/* By code. The stock provider knows those up to 300 Gb/s. */
static const unsigned gbps_of[] = {0,   0,   2,  10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                   112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200};

static enum ibv_rate find_rate(unsigned gbps, unsigned last_code)
{
    for (unsigned code = IBV_RATE_2_5_GBPS; code <= last_code; code++) {
        if (gbps_of[code] == gbps) {
            return code;
        }
    }
    return IBV_RATE_MAX;
}

enum ibv_rate rate_of_option(unsigned gbps)
{
    return find_rate(gbps, IBV_RATE_300_GBPS);
}

/* Widths and speeds are single bits. */
static unsigned by_bit(unsigned code, const unsigned *values, size_t count)
{
    for (size_t bit = 0; bit < count; bit++) {
        if (code == 1U << bit) {
            return values[bit];
        }
    }
    return 0;
}

enum ibv_rate rate_of_link(unsigned active_width, unsigned active_speed)
{
    static const unsigned lanes[] = {1, 4, 8, 12, 2};
    static const unsigned lane_mbps[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned mbps = by_bit(active_width, lanes, sizeof(lanes) / sizeof(lanes[0])) *
                    by_bit(active_speed, lane_mbps, sizeof(lane_mbps) / sizeof(lane_mbps[0]));
    return find_rate(mbps / 1000, sizeof(gbps_of) / sizeof(gbps_of[0]) - 1);
}
