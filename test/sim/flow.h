/* The check that work between two healthy ranks keeps moving. */
#ifndef TEST_SIM_FLOW_H
#define TEST_SIM_FLOW_H

#include "test/sim/job.h"

struct pair *pair_of(const struct node *from, const struct node *to);

void flow_begins(struct flow *flow, unsigned count);

/* With a count of 0: something has happened that its work may have been queued behind. */
void flow_moves(struct flow *flow, unsigned count);

/* Ends the process if it has stood still without an excuse. */
void flow_check(const struct node *from, const struct node *to, enum flow_kind kind);

#endif
