#include "opal/mca/btl/openib/btl_openib_module.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_control.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"

#define GOODBYE_SECONDS 2

static bool stays_behind(const openib_peer_t *peer)
{
    return peer->name.jobid != openib.name.jobid && !peer->gone && peer->rail_count > 0;
}

static bool anything_unconfirmed(void)
{
    bool any = false;
    kit_list_for_each (peer_node, &openib_peers) {
        openib_peer_t *peer = kit_container_of(peer_node, openib_peer_t, node);
        if (!stays_behind(peer) || !openib_peer_has_work(peer)) {
            continue;
        }
        any = true;
        kit_list_for_each (node, &peer->links) {
            struct openib_link *link = kit_container_of(node, struct openib_link, peer_node);
            if (link->in_flight > 0 && link->qp->unsignalled > 0) {
                openib_post_probe(link);
            }
        }
    }
    return any;
}

static void wait_for_confirmation(int seconds)
{
    uint64_t deadline = kit_now_ns() + (uint64_t) seconds * OPENIB_SECOND;
    for (;;) {
        openib_enter();
        openib_drain();
        openib_backlog_pump_all();
        bool waiting = !openib_failed() && anything_unconfirmed();
        openib_leave();
        if (!waiting || kit_now_ns() > deadline) {
            return;
        }
        usleep(200);
    }
}

void openib_say_goodbye(void)
{
    /* Nothing may still be behind the goodbye on another link, because it ends all recovery. */
    wait_for_confirmation(MAX(openib_params.recovery_timeout, GOODBYE_SECONDS));

    openib_enter();
    kit_list_for_each (node, &openib_peers) {
        openib_peer_t *peer = kit_container_of(node, openib_peer_t, node);
        if (stays_behind(peer) && peer->ports_met) {
            openib_control_send(peer, OPENIB_TAG_GOODBYE, "", 0);
        }
    }
    openib_leave();
    wait_for_confirmation(GOODBYE_SECONDS);
}
