/* The ibsim process, and its socket protocol. */
#ifndef FABRIC_SUBNET_IBSIM_H
#define FABRIC_SUBNET_IBSIM_H

#include "contrib/fabric/subnet/protocol.h"

/* Big-endian. A LID lies in the first two bytes of its four. */
struct sim_packet {
    __be16 dlid, dlid_padding, slid, slid_padding;
    __be32 dqp, sqp, status;
    __be64 length;
    uint8_t mad[MAD_SIZE];
};

enum sim_control_type {
    SIM_ERROR = 0,
    SIM_CONNECT = 1,
    SIM_DISCONNECT = 2,
    SIM_SET_IS_SM = 9
};

/* In the host's byte order. */
struct sim_control {
    uint32_t magic, client, type, length;
    union {
        uint8_t bytes[64];
        uint32_t is_sm;
        struct {
            uint32_t id; /* of the client's packet socket; in the reply, of the client */
            uint32_t qp, is_sm;
            char node[32];
        } connect;
    };
};

/* The switch has the SM on its port 1, and then the cluster's ports in order. */
#define FIRST_HOST_SWITCH_PORT 2

/* A datagram socket with an abstract name of ibsim's form. */
int sim_socket(const char *name);
bool sim_socket_connect(int fd, const char *name);

/* Starts ibsim and attaches to the SM's adapter. Returns the packet socket. */
int ibsim_start(void);

/* Replaces the request with its reply. */
bool ibsim_control(struct sim_control *control);

void ibsim_set_cable(struct place place, bool plugged);

#endif
