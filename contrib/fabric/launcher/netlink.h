/* The few routing netlink requests that building a host's network takes. Failure is fatal. */
#ifndef FABRIC_NETLINK_H
#define FABRIC_NETLINK_H

#include <stdbool.h>
#include <stdint.h>

/* A socket keeps working on the namespace that it was opened in. */
int netlink_open(void);
void netlink_add_bridge(int fd, const char *name);
/* Creates `name` here, and its other end `peer` in the namespace `peer_namespace`. */
void netlink_add_veth(int fd, const char *name, const uint8_t mac[6], const char *peer,
                      int peer_namespace);
/* Brings an interface up, and joins it to a bridge unless that is 0. */
void netlink_set_up(int fd, const char *name, unsigned bridge);
/* Returns false if the kernel lacks the address family. */
bool netlink_add_address(int fd, unsigned ifindex, int family, const void *address, int prefix);
void netlink_add_neighbour(int fd, unsigned ifindex, const uint8_t ipv4[4], const uint8_t mac[6]);
void netlink_add_route(int fd, unsigned ifindex, int family, const void *network, int prefix);

#endif
