#include "opal/mca/common/verbena/host/strangers.h"

#include <stdlib.h>

#include "opal/mca/common/verbena/host/compat.h"

void strangers_meet(struct verbena_engine *engine)
{
    for (struct verbena_peer *peer = NULL; (peer = verbena_next_stranger(engine, peer));) {
        struct verbena_name name = verbena_peer_name(peer);
        uint8_t *bytes = NULL;
        size_t size = 0;
        if (name.jobid == OPAL_PROC_MY_NAME.jobid &&
            compat_fetch((opal_process_name_t){name.jobid, name.vpid}, &bytes, &size) ==
                OPAL_SUCCESS) {
            verbena_peer_set_modex(peer, bytes, size);
            free(bytes);
        }
    }
}
