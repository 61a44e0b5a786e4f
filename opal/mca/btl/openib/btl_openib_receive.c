#include "opal/mca/btl/openib/btl_openib_receive.h"

#include "opal/mca/btl/openib/btl_openib_control.h"
#include "opal/mca/btl/openib/btl_openib_post.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_ring.h"

void openib_receive_malformed(const openib_peer_t *peer)
{
    openib_fail("bad peer data",
                OPENIB_FACTS(openib_peer_text(peer), "it sent a malformed message"));
}

/* Finds an XRC link the other way to carry this one's credits, which spares the sender its probes.
 * Each carries for at most one link in its life, so that no credit can be taken for another's. */
static void seek_carrier(struct openib_link *link)
{
    kit_list_for_each (node, &link->peer->links) {
        struct openib_link *out = kit_container_of(node, struct openib_link, peer_node);
        if (out->cpc.active && out->stream == link->stream && out->state == OPENIB_LINK_READY &&
            !out->carries && openib_link_credits(out) > 1 && openib_link_has_room(out)) {
            out->carries = true;
            out->granted = link->granted;
            link->carrier = out;
            openib_post_hello(out, link);
            return;
        }
    }
}

void openib_receive_review(struct openib_link *link)
{
    link->until_review = OPENIB_REVIEW_INTERVAL(link->window);
    if (link->state == OPENIB_LINK_READY) {
        openib_rq_review(link);
        openib_ring_offer(link);
        if (openib.layout.xrc && !link->carrier) {
            seek_carrier(link);
        }
    }
}

static struct kit_reader payload_of(const struct openib_buffer *buffer)
{
    return kit_reader_on(buffer->header + 1, buffer->length);
}

static struct openib_link *link_towards(openib_peer_t *peer, uint32_t remote_id)
{
    kit_list_for_each (node, &peer->links) {
        struct openib_link *link = kit_container_of(node, struct openib_link, peer_node);
        if (link->cpc.active && link->state == OPENIB_LINK_READY && link->remote.id == remote_id) {
            return link;
        }
    }
    return NULL;
}

static void take_hello(struct openib_link *link, struct openib_buffer *buffer)
{
    struct kit_reader hello = payload_of(buffer);
    struct openib_link_info remote;
    if (link->greeted || !openib_link_info_get(&hello, &remote)) {
        openib_link_end(link, "the peer's first message was malformed");
    } else if (!link->duplex) {
        link->credited = link_towards(link->peer, remote.id);
    } else {
        openib_link_greet(link, &remote);
    }
    openib_receive_consumed(buffer);
}

static int distance_ahead(const struct openib_stream *stream, const struct openib_buffer *buffer)
{
    return (int16_t) (le16toh(buffer->header->sequence) - stream->expected);
}

/* The buffer is the next in its stream, or one that was sent again although it had arrived. */
static void take(struct openib_stream *stream, struct openib_buffer *buffer)
{
    if (distance_ahead(stream, buffer) < 0) {
        openib_receive_consumed(buffer);
        return;
    }
    stream->expected++;
    uint8_t tag = openib_buffer_tag(buffer);
    if (tag >= OPENIB_TAG_BATCH) {
        kit_list_push_back(&openib.inbox, &buffer->node);
        return;
    }
    struct kit_reader message = payload_of(buffer);
    if (!openib_control_handle(buffer->link->peer, tag, &message)) {
        openib_receive_malformed(buffer->link->peer);
    }
    openib_receive_consumed(buffer);
}

static struct openib_buffer *next_due(const struct openib_stream *stream)
{
    kit_list_for_each (node, &stream->early) {
        struct openib_buffer *buffer = kit_container_of(node, struct openib_buffer, node);
        if (distance_ahead(stream, buffer) <= 0) {
            return buffer;
        }
    }
    return NULL;
}

/* A sender changes links only when its earlier messages are confirmed or will be sent again. So an
 * early message waits only for completions that we have not polled yet. */
void openib_receive_unusual(struct openib_link *link, struct openib_buffer *buffer)
{
    if (openib_buffer_tag(buffer) == OPENIB_TAG_HELLO) {
        take_hello(link, buffer);
        return;
    }
    struct openib_stream *stream = link->stream;
    kit_list_push_back(&stream->early, &buffer->node);
    while ((buffer = next_due(stream))) {
        kit_list_remove(&buffer->node);
        take(stream, buffer);
    }
}

static void discard(struct kit_list *buffers)
{
    for (struct kit_list *node; (node = kit_list_pop_front(buffers));) {
        openib_receive_consumed(kit_container_of(node, struct openib_buffer, node));
    }
}

void openib_receive_discard_all(void)
{
    discard(&openib.inbox);
    kit_list_for_each (node, &openib_peers) {
        for (unsigned lane = 0; lane < openib.layout.count; lane++) {
            discard(&kit_container_of(node, openib_peer_t, node)->streams[lane].early);
        }
    }
}
