/* ORTE's messages: sending, completing, delivering and relaying them. */
#include "orte/mca/oob/ud/ud.h"

#include <limits.h>

#include "orte/mca/errmgr/errmgr.h"

static bool is_own_input_or_output(const orte_rml_send_t *message)
{
    return !message->data &&
           (message->tag == ORTE_RML_TAG_IOF_HNP || message->tag == ORTE_RML_TAG_IOF_PROXY);
}

static void complete(orte_rml_send_t *message, int status)
{
    message->status = status;
    free(message->data);
    message->data = NULL;
    ORTE_RML_SEND_COMPLETE(message)
}

int ud_send_nb(orte_rml_send_t *message)
{
    struct ud_frame frame = {.kind = UD_DATA,
                             .origin = ud_name_of(&message->origin),
                             .destination = ud_name_of(&message->dst),
                             .tag = message->tag,
                             .sequence = message->seq_num};
    struct ud_peer *hop = ud_next_hop(message->routed, &message->dst);
    if (!hop || snprintf(frame.routed, sizeof(frame.routed), "%s",
                         message->routed ? message->routed : "") > UD_ROUTED_MAX) {
        return ORTE_ERR_TAKE_NEXT_OPTION;
    }
    /* mpirun is its own parent, so what it has for a lost branch of the tree would circle for ever,
     * ahead of the event that ends the job. */
    if (hop->name == ud_name_of(ORTE_PROC_MY_NAME) && frame.destination != hop->name) {
        complete(message, ORTE_SUCCESS);
        return ORTE_SUCCESS;
    }
    /* The payload is a buffer, the bytes of a relayed message, or a vector. */
    struct iovec whole = {0};
    if (message->buffer) {
        whole = (struct iovec){message->buffer->base_ptr, message->buffer->bytes_used};
    } else if (message->data) {
        whole = (struct iovec){message->data, (size_t) message->count};
    }
    bool is_vector = !message->buffer && message->iov;
    int error = ud_session_send(ud_lock(), hop, &frame, is_vector ? message->iov : &whole,
                                is_vector ? (size_t) message->count : 1, message);
    ud_unlock();
    if (error) {
        return ORTE_ERR_OUT_OF_RESOURCE;
    }
    ud_loop_wake(is_own_input_or_output(message) ? hop : NULL);
    return ORTE_SUCCESS;
}

/* At once, not through the event loop, where later messages may be waiting already. */
static void hand_back(orte_rml_send_t *message)
{
    ud_log(2, "leaving a message for %s to another transport", ORTE_NAME_PRINT(&message->dst));
    orte_oob_send_t *request = OBJ_NEW(orte_oob_send_t);
    request->msg = message;
    orte_oob_base_send_nb(-1, 0, request);
}

void ud_complete(struct ud_send *send)
{
    orte_rml_send_t *message = send->owner;
    enum ud_outcome outcome = send->outcome;
    free(send);
    if (outcome == UD_RETURNED) {
        hand_back(message);
        return;
    }
    /* The loss of a hop is reported once, as that hop's end. An error for each message would make
     * this process quit on the spot, instead of winding the job down. */
    complete(message, outcome == UD_FAILED ? ORTE_ERR_OUT_OF_RESOURCE : ORTE_SUCCESS);
}

static void post(const struct ud_event *event)
{
    orte_process_name_t origin = ud_orte_name_of(event->frame.origin);
    void *payload = event->payload;
    if (event->size == 0) {
        free(payload);
        payload = NULL;
    }
    if (event->frame.tag == ORTE_RML_TAG_IOF_HNP && ud_output_is_full()) {
        ud_session_hold_back(ud_lock(), event->peer, NULL);
        ud_unlock();
    }
    ORTE_RML_POST_MESSAGE(&origin, event->frame.tag, event->frame.sequence, payload, event->size)
}

/* Through the framework, since another transport may serve the next hop. */
static void relay(const struct ud_event *event)
{
    orte_rml_send_t *message = OBJ_NEW(orte_rml_send_t);
    message->origin = ud_orte_name_of(event->frame.origin);
    message->dst = ud_orte_name_of(event->frame.destination);
    message->tag = event->frame.tag;
    message->seq_num = event->frame.sequence;
    message->data = event->payload;
    message->count = (int) event->size;
    message->routed = event->frame.routed[0] != '\0' ? strdup(event->frame.routed) : NULL;
    message->cbfunc.buffer = NULL;

    struct ud_peer *hop = ud_next_hop(message->routed, &message->dst);
    struct ud_session *session = ud_lock();
    if (hop && ud_session_is_full(session, hop)) {
        ud_session_hold_back(session, event->peer, hop);
    }
    ud_unlock();
    ORTE_OOB_SEND(message);
}

void ud_deliver(struct ud_event *event)
{
    if (event->size > INT_MAX) {
        /* ORTE counts a message's bytes in an int. */
        ORTE_ERROR_LOG(ORTE_ERR_VALUE_OUT_OF_BOUNDS);
        free(event->payload);
    } else if (event->frame.destination == ud_name_of(ORTE_PROC_MY_NAME)) {
        post(event);
    } else {
        relay(event);
    }
    free(event);
}
