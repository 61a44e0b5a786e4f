/*
 * Unsupported calls of recent rdma-core releases, which a program may bring along whatever this
 * was built against. No verbs header is included, since it may or may not declare them; none of
 * them reads its arguments.
 */
#include <errno.h>
#include <stddef.h>

#define REFUSE(type, name, result)                                                                 \
    __attribute__((visibility("default"))) type name(void);                                        \
    type name(void)                                                                                \
    {                                                                                              \
        errno = EOPNOTSUPP;                                                                        \
        return result;                                                                             \
    }

typedef void *handle;

REFUSE(int, ibv_query_port_speed, EOPNOTSUPP)
REFUSE(int, _ibv_query_comp_cntr_caps, EOPNOTSUPP)
REFUSE(handle, ibv_create_comp_cntr, NULL)
REFUSE(handle, ibv_alloc_buf, NULL)
REFUSE(handle, ibv_alloc_dmah, NULL)
REFUSE(handle, ibv_reg_buf_mr, NULL)
REFUSE(handle, ibv_reg_mr_ex, NULL)
REFUSE(int, rdma_resolve_addrinfo, -1)
REFUSE(int, rdma_query_addrinfo, -1)
REFUSE(int, rdma_write_cm_event, -1)
