/* A card is what a rank publishes in the modex: all that another needs to connect to it. */
#ifndef BTL_OPENIB_CARD_H
#define BTL_OPENIB_CARD_H

#include "opal/mca/btl/openib/btl_openib_limits.h"
#include "opal/mca/common/hca/address.h"
#include "opal/mca/common/kit/cidr.h"

#define OPENIB_CARD_MAX 8192

/* Strings and blobs point into the encoded card. */
struct openib_card_cpc {
    const char *name;
    uint8_t priority;
    const uint8_t *blob;
    size_t blob_size;
};

struct openib_card_port {
    const char *name;
    uint8_t device;   /* which key of a memory handle opens memory through this port */
    uint8_t distance; /* from the rank: 0 is nearest */
    enum hca_link link;
    uint64_t subnet_prefix;
    struct kit_cidr network; /* the port's address and prefix length; AF_UNSPEC for none */
    unsigned cpc_count;
    struct openib_card_cpc cpcs[OPENIB_MAX_CPCS];
};

struct openib_card {
    uint64_t token;
    bool device_atomics; /* otherwise its processor does the atomics on its memory */
    const char *host;
    const char *queues; /* as the user typed them */
    const char *shape;
    unsigned port_count;
    struct openib_card_port ports[OPENIB_MAX_PORTS];
};

/* Returns the size, or 0 if it does not fit. Strings are cut to 254 bytes. */
size_t openib_card_encode(const struct openib_card *card, uint8_t *bytes, size_t size);

/* Returns 0, -EPROTONOSUPPORT for another program's or version's data, or -EBADMSG. */
int openib_card_decode(const uint8_t *bytes, size_t size, struct openib_card *card);

#endif
