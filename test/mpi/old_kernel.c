/* Preloaded, it makes the kernel look older than 5.12, where fork() shares pinned pages. */
#include <infiniband/verbs.h>

__attribute__((visibility("default"))) enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_DISABLED;
}
