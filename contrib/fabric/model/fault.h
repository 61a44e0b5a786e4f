/* Calls that fail on purpose. */
#ifndef FABRIC_FAULT_H
#define FABRIC_FAULT_H

#include "contrib/fabric/model/cluster.h"

/* The error of a fault that leaves errno as it was. */
#define ERRNO_UNTOUCHED (-1)

bool fault_call_is_known(const char *call);
int fault_match(const char *call);

/* 0 if the call may go ahead, else an errno value or ERRNO_UNTOUCHED. */
static inline int fault_for(const char *call)
{
    return atomic_load_explicit(&cluster->hosts[self_host].fault_count, memory_order_relaxed)
               ? fault_match(call)
               : 0;
}

#endif
