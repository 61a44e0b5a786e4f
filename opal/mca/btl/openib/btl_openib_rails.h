/* Pairing the ports of two ranks. Both ranks reach the same rails in the same order. */
#ifndef BTL_OPENIB_RAILS_H
#define BTL_OPENIB_RAILS_H

#include "opal/mca/btl/openib/btl_openib_card.h"

#define OPENIB_MAX_RAILS (OPENIB_MAX_PORTS * OPENIB_MAX_PORTS)

/* The numbers are positions in the two cards. */
struct openib_rail {
    uint8_t local;
    uint8_t remote;
    uint8_t local_cpc;
    uint8_t remote_cpc;
    bool stripes; /* as good as the best rail, and shares no port with a better one that stripes */
};

/* Lists every pair of ports that might reach each other, best first, and counts them. Nothing tells
 * two isolated InfiniBand rails with one prefix apart, so unlikely pairs are kept for last. */
unsigned openib_rails_pair(const struct openib_card *local, const struct openib_card *remote,
                           bool local_is_lower, struct openib_rail rails[OPENIB_MAX_RAILS]);

#endif
