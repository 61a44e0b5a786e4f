#include "opal/mca/btl/openib/btl_openib_module.h"

#include <inttypes.h>

#include "opal/mca/btl/openib/btl_openib_port.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"

static void report_port(const struct openib_port *port)
{
    const struct openib_counters *count = &port->counters;
    /* A port that made no connection names the CPC that it would have preferred. */
    unsigned named = count->cpcs_used ? count->cpcs_used : 1;
    char cpcs[128] = "";
    size_t pinned = port->device->pinned_bytes;
    for (unsigned i = 0; i < port->offer_count && port->offers[i].module; i++) {
        size_t used = strlen(cpcs);
        pinned += port->offers[i].module->pinned_bytes;
        if (named & 1U << i) {
            snprintf(cpcs + used, sizeof(cpcs) - used, "%s%s", used ? "," : "",
                     port->offers[i].name);
        }
    }
    /* Peers that finish sooner have closed their QPs by now, so `qps` is the most at one time. */
    openib_print_line(
        "verbena: rank=%u host=%s port=%s cpc=%s peers=%u qps=%u pinned_kib=%zu sent=%" PRIu64
        " received=%" PRIu64 " puts=%" PRIu64 " gets=%" PRIu64 " atomics=%" PRIu64
        " reconnects=%" PRIu64 " coalesced=%" PRIu64 " ring=%" PRIu64 " cached_kib=%zu",
        openib.name.vpid, openib.card.host, port->hca.name, cpcs, count->peers, count->most_qps,
        pinned / 1024, count->sent, count->received, count->puts, count->gets, count->atomics,
        count->reconnects, count->coalesced, count->ring, openib_registrations_bytes() / 1024);
}

void openib_report(void)
{
    openib_enter();
    for (unsigned i = 0; i < openib.port_count; i++) {
        report_port(openib.ports[i]);
    }
    openib_leave();
}
