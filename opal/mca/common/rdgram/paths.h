/* The address handles of one port: one for each remote port, however many peers are behind it. */
#ifndef RDGRAM_PATHS_H
#define RDGRAM_PATHS_H

#include "opal/mca/common/hca/port.h"
#include "opal/mca/common/kit/hash.h"
#include "opal/mca/common/rdgram/rdgram.h"

struct rdgram_paths {
    const struct hca_port *port;
    uint8_t service_level;
    struct kit_hash by_address;
};

/* NULL if there is no way there for now. */
struct ibv_ah *rdgram_paths_get(struct rdgram_paths *paths, const struct hca_address *to);

/* No posted send may still be using one. */
void rdgram_paths_clear(struct rdgram_paths *paths);

/* The sender of a received packet, whose buffer begins with HCA_GRH_SIZE bytes of header. */
struct rdgram_address rdgram_path_back(const struct hca_port *port, const struct ibv_wc *completion,
                                       const uint8_t *header);

#endif
