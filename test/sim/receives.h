/*
 * Messages as pml/verbena moves them: a receive is posted, a locked handler matches it, and a long
 * message is pulled. Once both ends have begun, neither application is needed.
 */
#ifndef TEST_SIM_RECEIVES_H
#define TEST_SIM_RECEIVES_H

#include "test/sim/job.h"

void receives_install(struct node *node);

/* The sends begin at that time, and the receives are posted somewhat before or after it. */
void receives_plan(struct node *from, struct node *to, unsigned count, size_t size, uint64_t at);
void receives_check_progress(void);
void receives_clear(void);

#endif
