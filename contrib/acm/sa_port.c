#include "contrib/acm/sa_port.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <stdlib.h>

#include "contrib/acm/wire.h"
#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/log.h"

#define SA_QPN       1
#define DEFAULT_PKEY 0xffff

union frame {
    struct ib_user_mad header;
    uint8_t bytes[sizeof(struct ib_user_mad) + sizeof(struct umad_sa_packet)];
};

/* The SA is a full member of the default partition, so either membership reaches it. */
static uint16_t management_pkey_index(const struct hca_port *port)
{
    struct ibv_context *context = port->device->context;
    int index = ibv_get_pkey_index(context, port->number, htobe16(DEFAULT_PKEY));
    if (index < 0) {
        index =
            ibv_get_pkey_index(context, port->number, htobe16(DEFAULT_PKEY & ~PKEY_FULL_MEMBER));
    }
    return index < 0 ? 0 : index;
}

int sa_port_open(struct sa_port *sa, const struct hca_port *port)
{
    *sa = (struct sa_port){.port = port, .pkey_index = management_pkey_index(port)};
    sa->id = umad_open_port(port->device->name, port->number);
    if (sa->id < 0) {
        kit_log(KIT_LOG_ERROR, "%s: cannot open the MAD port: %s; is ib_umad loaded?", port->name,
                strerror(-sa->id));
        return sa->id;
    }
    sa->agent = umad_register(sa->id, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, NULL);
    int error = sa->agent < 0 ? sa->agent : 0;
    if (!error && fcntl(sa_port_fd(sa), F_SETFL, O_NONBLOCK) != 0) {
        error = kit_last_error();
    }
    if (error) {
        kit_log(KIT_LOG_ERROR, "%s: cannot become a client of the SA: %s", port->name,
                strerror(-error));
        sa_port_close(sa);
        return error;
    }
    sa_port_locate(sa);
    return 0;
}

void sa_port_close(struct sa_port *sa)
{
    umad_close_port(sa->id);
}

int sa_port_fd(const struct sa_port *sa)
{
    return umad_get_fd(sa->id);
}

void sa_port_locate(struct sa_port *sa)
{
    struct ibv_port_attr attr;
    if (ibv_query_port(sa->port->device->context, sa->port->number, &attr) == 0) {
        sa->sm_lid = attr.sm_lid;
        sa->sm_sl = attr.sm_sl;
    }
}

void sa_port_send(struct sa_port *sa, const struct umad_sa_packet *mad)
{
    union frame frame = {.bytes = {0}};
    umad_set_addr(&frame, sa->sm_lid, SA_QPN, sa->sm_sl, (int) UMAD_QKEY);
    umad_set_pkey(&frame, sa->pkey_index);
    memcpy(umad_get_mad(&frame), mad, sizeof(*mad));
    if (umad_send(sa->id, sa->agent, &frame, sizeof(*mad), sa->reply_window_ms, 0) != 0) {
        kit_log(KIT_LOG_DEBUG, "%s: cannot send to the SA: %s", sa->port->name, strerror(errno));
    }
}

/* The kernel keeps a message that does not fit at the head of the queue. */
static int discard_oversized(struct sa_port *sa, int size)
{
    void *frame = malloc(sizeof(struct ib_user_mad) + size);
    if (!frame) {
        return -ENOMEM;
    }
    int result = umad_recv(sa->id, frame, &size, 0);
    free(frame);
    return result < 0 ? result : 0;
}

int sa_port_receive(struct sa_port *sa, struct umad_sa_packet *mad)
{
    union frame frame = {.bytes = {0}};
    int size = sizeof(*mad);
    int result = umad_recv(sa->id, &frame, &size, 0);
    if (result == -ENOSPC) {
        return discard_oversized(sa, size);
    }
    if (result < 0) {
        return result;
    }
    if (umad_status(&frame) != 0) {
        return 0; /* our own request, timed out: the resolver has its own timers */
    }
    memcpy(mad, umad_get_mad(&frame), size);
    return size;
}
