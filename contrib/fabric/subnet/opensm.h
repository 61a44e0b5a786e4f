/* The OpenSM process, and the sockets on which it believes that it talks to ibsim. */
#ifndef FABRIC_SUBNET_OPENSM_H
#define FABRIC_SUBNET_OPENSM_H

#include "contrib/fabric/subnet/ibsim.h"

struct opensm {
    enum sm_state state;
    pid_t pid;
    bool has_spoken, has_set_a_port;
    int control_fd, packet_fd;
};

extern struct opensm opensm;

void opensm_prepare(void);
void opensm_start(void);
void opensm_stop(void);
void opensm_set_paused(bool paused);

/* Makes it read its files again and sweep the subnet. */
void opensm_reload(void);

/* Notices that it has ended by itself. */
void opensm_check(void);

void opensm_serve_control(void);

/* Drops the packet if OpenSM is not there to take it. */
void opensm_send(const struct sim_packet *packet);

#endif
