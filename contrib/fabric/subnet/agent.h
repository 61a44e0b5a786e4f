/* What each port's management agent does: it takes over the settings that the SM has made, and
 * raises the events that go with them. */
#ifndef FABRIC_SUBNET_AGENT_H
#define FABRIC_SUBNET_AGENT_H

#include "contrib/fabric/subnet/ibsim.h"

/* Sees an SMP on its way to ibsim. Returns whether it sets a port, ours or another. */
bool agent_on_request(const struct sim_packet *packet);

/* Sees one on its way back, and corrects it where our ports differ from ibsim's. */
void agent_on_response(struct sim_packet *packet);

/* Repeats on ibsim what has happened to the fabric's links. True if anything had. */
bool agent_follow_links(void);

/* Whether every port with a link has been made active. */
bool agent_all_active(void);

/* Where the SM is now, whatever the ports have been told. */
uint16_t agent_sm_lid(void);

#endif
