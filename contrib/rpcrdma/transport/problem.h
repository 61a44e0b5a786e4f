/* Why something failed, in words for the user. */
#ifndef RPCRDMA_PROBLEM_H
#define RPCRDMA_PROBLEM_H

#include <stddef.h>

struct problem {
    int error; /* a positive errno */
    char text[256];
};

/* These return the negative errno, so that a function can end with "return problem_set(...)". */
int problem_set(struct problem *problem, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* "cannot ACTION: " and the text of errno. */
int problem_from_errno(struct problem *problem, const char *action);

/* After a failed registration: names the locked-memory limit, if that is the likely cause. */
int problem_from_pinning(struct problem *problem, int error, size_t size);

/* The one behind rpc_rdma_last_error(). */
struct problem *problem_of_thread(void);

#endif
