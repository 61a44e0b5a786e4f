/* Completion queues and completion channels. */
#include <unistd.h>

#include "contrib/fabric/verbs/library.h"

struct soft_channel {
    struct ibv_comp_channel ibv;
    struct channel *model;
};

static struct channel *channel_model(struct ibv_comp_channel *channel)
{
    return channel ? ((struct soft_channel *) channel)->model : NULL;
}

static struct cq *cq_model(struct ibv_cq *cq)
{
    return ((struct soft_cq *) cq)->model;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int error = fault_for(__func__);
    struct soft_channel *channel = error ? null_with(error) : calloc(1, sizeof(*channel));
    if (!channel || !(channel->model = channel_create(model_of(context)))) {
        free(channel);
        return NULL;
    }
    channel->ibv = (struct ibv_comp_channel){context, channel->model->fd, 0};
    return &channel->ibv;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    int error = channel->refcnt ? EBUSY : fault_for(__func__);
    if (!error) {
        channel_destroy(channel_model(channel));
        close(channel->fd);
        free(channel);
    }
    return code_with(error);
}

static bool size_is_allowed(struct ibv_context *context, int size)
{
    return size > 0 && size <= device_of(context)->settings.max_cqe;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int comp_vector)
{
    bool valid = size_is_allowed(context, cqe) && comp_vector == 0 &&
                 (!channel || channel->context == context);
    int error = valid ? fault_for(__func__) : EINVAL;
    if (error) {
        return null_with(error);
    }
    struct soft_cq *cq = calloc(1, sizeof(*cq));
    if (!cq || !(cq->model = cq_create(model_of(context), cqe, channel_model(channel)))) {
        free(cq);
        return null_with(ENOMEM);
    }
    cq->model->object.user = cq;
    cq->ibv.context = context;
    cq->ibv.channel = channel;
    cq->ibv.cq_context = cq_context;
    cq->ibv.cqe = cqe;
    if (channel) {
        __atomic_add_fetch(&channel->refcnt, 1, __ATOMIC_SEQ_CST);
    }
    return &cq->ibv;
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    int error = size_is_allowed(cq->context, cqe) ? fault_for(__func__) : EINVAL;
    if (!error && !(error = cq_resize(cq_model(cq), cqe))) {
        cq->cqe = cqe;
    }
    return code_with(error);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    int error = ((struct soft_cq *) cq)->users ? EBUSY : fault_for(__func__);
    if (error) {
        return code_with(error);
    }
    await_acknowledgements(__func__, &cq->comp_events_completed, &cq->async_events_completed,
                           cq_destroy(cq_model(cq)));
    if (cq->channel) {
        __atomic_sub_fetch(&cq->channel->refcnt, 1, __ATOMIC_SEQ_CST);
    }
    free(cq);
    return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    int error = fault_for(__func__);
    struct event *event = error ? null_with(error) : channel_take(channel_model(channel));
    if (!event) {
        return -1;
    }
    *cq = event->user;
    *cq_context = (*cq)->cq_context;
    event_free(event);
    return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    __atomic_add_fetch(&cq->comp_events_completed, nevents, __ATOMIC_SEQ_CST);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *results)
{
    int error = fault_for("ibv_poll_cq");
    return error ? minus_one_with(error) : cq_poll(cq_model(cq), count, results);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = fault_for("ibv_req_notify_cq");
    if (!error) {
        cq_arm(cq_model(cq), solicited_only);
    }
    return code_with(error);
}

void cq_install(struct verbs_context *verbs)
{
    verbs->context.ops.poll_cq = poll_cq;
    verbs->context.ops.req_notify_cq = req_notify_cq;
}
