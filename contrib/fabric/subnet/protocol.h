/*
 * With --opensm, one process stands between the hosts, OpenSM and ibsim:
 *
 *     hosts' umad_* calls --- relay ---+--- OpenSM (on umad2sim, which takes us for ibsim)
 *     the ports' state <----- agent ---+--- ibsim (one switch, with every port and the SM on it)
 *
 * OpenSM discovers and configures ibsim's subnet through us, and the agent copies what it sets into
 * the fabric's ports. SA traffic goes straight between the hosts and OpenSM, because ibsim takes
 * only ten clients, and those only on first ports.
 *
 * These are the messages on that process's socket. The first one tells what a connection is for.
 */
#ifndef FABRIC_SUBNET_PROTOCOL_H
#define FABRIC_SUBNET_PROTOCOL_H

#include <infiniband/umad.h>
#include <sys/un.h>

#include "contrib/fabric/model/topology.h"

#define SUBNET_DIR    CLUSTER_DIR "/subnet"
#define SUBNET_SOCKET SUBNET_DIR "/socket"

enum {
    MAD_SIZE = 256,
    MAX_SUBNET_PORTS = 253, /* a switch has 254, and the SM takes one */
    MAX_SUBNET_LID = 30000, /* within the forwarding table of ibsim's switch */
};

enum subnet_request {
    SUBNET_OPEN_PORT, /* then MADs go both ways, as a struct ib_user_mad and its data */
    SUBNET_STATUS,    /* this and the others get one subnet_status */
    SUBNET_START,
    SUBNET_STOP,
    SUBNET_PAUSE,
    SUBNET_RESUME,
    SUBNET_RELOAD,
};

struct subnet_greeting {
    enum subnet_request request;
    struct place place;
};

enum sm_state {
    SM_STOPPED,
    SM_STARTING,
    SM_READY,
    SM_PAUSED
};

/* Requests that a host has sent to the SA, each try counted. */
struct sa_traffic {
    uint64_t paths, joins, others, unanswered;
};

struct subnet_status {
    enum sm_state state;
    uint16_t sm_lid;
    struct sa_traffic hosts[MAX_HOSTS];
};

/* The adapter that OpenSM runs on; its port's GUID is the next. */
#define SM_NODE_GUID UINT64_C(0x025642ff00000000)

/* A connection that has been greeted, or a negative errno. */
int subnet_connect(enum subnet_request request, struct place place);

struct sockaddr_un subnet_address(void);

static inline int subnet_port_count(void)
{
    return device_count() * cluster->port_count;
}

/* Ports are numbered from 0 across the cluster. */
static inline struct place subnet_place(int index)
{
    return (struct place){index / cluster->port_count, index % cluster->port_count + 1};
}

#endif
