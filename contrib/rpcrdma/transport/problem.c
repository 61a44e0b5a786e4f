#include "contrib/rpcrdma/transport/problem.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "contrib/rpcrdma/include/verbena/rpc_rdma.h"
#include "opal/mca/common/hca/slab.h"
#include "opal/mca/common/kit/error.h"

int problem_set(struct problem *problem, int error, const char *format, ...)
{
    char text[sizeof(problem->text)]; /* the arguments may quote the old text */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(problem->text, text, sizeof(text));
    problem->error = error;
    return -error;
}

int problem_from_errno(struct problem *problem, const char *action)
{
    int error = -kit_last_error();
    return problem_set(problem, error, "cannot %s: %s", action, strerror(error));
}

int problem_from_pinning(struct problem *problem, int error, size_t size)
{
    uint64_t limit = hca_memlock_limit();
    if ((error != ENOMEM && error != EPERM) || limit == HCA_MEMLOCK_UNLIMITED) {
        return problem_set(problem, error, "cannot register %zu bytes: %s", size, strerror(error));
    }
    return problem_set(problem, ENOMEM,
                       "cannot lock %zu KiB more, with a limit of %" PRIu64 " KiB on locked "
                       "memory; raise \"ulimit -l\", or LimitMEMLOCK for a service",
                       (size + 1023) / 1024, limit / 1024);
}

struct problem *problem_of_thread(void)
{
    static _Thread_local struct problem problem;
    return &problem;
}

const char *rpc_rdma_last_error(void)
{
    return problem_of_thread()->text;
}
