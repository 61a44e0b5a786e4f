/* Finding the ports that this rank will use. */
#ifndef BTL_OPENIB_PORT_H
#define BTL_OPENIB_PORT_H

#include "opal/mca/btl/openib/btl_openib_device.h"
#include "opal/mca/common/hca/port.h"
#include "opal/mca/cpc/base/base.h"

struct openib_counters {
    uint64_t sent;
    uint64_t received;
    uint64_t coalesced; /* sent in batches */
    uint64_t ring;      /* work requests that went to a polled ring */
    uint64_t puts;
    uint64_t gets;
    uint64_t atomics;
    uint64_t reconnects;
    unsigned peers;
    unsigned qps;
    unsigned most_qps;
    unsigned cpcs_used; /* a bit for each offer */
};

struct openib_port {
    struct openib_counters counters;
    struct openib_device *device; /* NULL if the port is not used */
    unsigned index;               /* in openib.ports and in our card */
    unsigned distance;
    bool active;

    struct hca_port hca;
    mca_cpc_port_t cpc;
    unsigned offer_count;
    mca_cpc_base_offer_t offers[OPENIB_MAX_CPCS];

    char declined[MCA_CPC_REASON_MAX]; /* why it is not used, to follow its name */
    bool faulty;                       /* and not by the user's choice or for want of a cable */
    struct kit_list node;
};

/* Every port of the host, used or not. A device that was not opened stands as its port 0. */
extern struct kit_list openib_all_ports;

/* Lists the devices without opening any. False on a host that has none. */
bool openib_ports_present(void);

/* Fills openib.ports, openib.devices and the ports of our card. */
void openib_ports_open(void);

/* Tells the connection managers that they will be used. */
void openib_ports_start(void);

/* What they will pin then, beyond what they hold already. */
size_t openib_ports_bytes_to_start(void);

/* Posts a message about ports that could not be used, if the user would want one. */
void openib_ports_explain(void);

void openib_ports_close(void);

/* Asks the device again, after an event. Updates `active` and the GID's index. */
void openib_port_refresh(struct openib_port *port);

/* 0 if the device is on a NUMA node where this rank may run, 1 in the same package, otherwise 2. */
unsigned openib_locality_distance(const struct hca_device *device);

#endif
