/* A resolver with its queue pair, its line to the SA, and the thread that serves both. The
 * functions here are for the daemon's thread. */
#ifndef ACM_ENDPOINT_H
#define ACM_ENDPOINT_H

#include <infiniband/acm_prov.h>

#include "contrib/acm/resolver.h"
#include "opal/mca/common/hca/device.h"

struct endpoint;

struct endpoint_place {
    struct hca_device *device;
    uint8_t port_number;
    uint16_t pkey;
    bool reopened;
};

/* Returns 0 or a negative errno, which it has logged. */
int endpoint_open(const struct endpoint_place *place, const struct options *options,
                  struct endpoint **result);

/* Answers every open request. Nothing refers to the endpoint afterwards. */
void endpoint_close(struct endpoint *endpoint);

/* Brackets calls to the resolver. Leaving hands the answers that they gave to the daemon, and frees
 * those requests. */
struct resolver *endpoint_enter(struct endpoint *endpoint);
void endpoint_leave(struct endpoint *endpoint);

void endpoint_reregister(struct endpoint *endpoint, bool paths_are_current);

/* Hands an answered request's message to the daemon. */
void endpoint_respond(struct request *request);

#endif
