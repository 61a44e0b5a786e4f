#include "opal/mca/btl/openib/btl_openib_transfer.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_atomic.h"
#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_route.h"

/* Pieces keep completions coming, so a long transfer is not mistaken for a stall, and only a piece
 * is repeated after a break. */
#define LARGEST_PIECE   (1UL << 20)
#define SMALLEST_STRIPE (32UL << 10)

/* Open MPI's remote handle is only bytes in a header that is about to be reused, so it is copied.
 */
static struct openib_transfer describe(void *local, uint64_t remote,
                                       mca_btl_base_registration_handle_t *local_handle,
                                       const mca_btl_base_registration_handle_t *remote_handle,
                                       mca_btl_base_rdma_completion_fn_t callback, void *context,
                                       void *data)
{
    struct openib_transfer transfer = {
        .local = local,
        .remote = remote,
        .local_keys = local_handle,
        .local_handle = local_handle,
        .callback = callback,
        .context = context,
        .data = data,
    };
    memcpy(transfer.remote_keys, (const void *) remote_handle, sizeof(transfer.remote_keys));
    return transfer;
}

static struct openib_op *create(openib_peer_t *peer, enum openib_op_kind kind,
                                const struct openib_transfer *transfer, size_t size)
{
    /* A small put comes without a registration, and is sent from a copy. */
    bool copied = kind == OPENIB_OP_PUT && !transfer->local_handle && size <= OPENIB_SMALL_SIZE;
    struct openib_op *op = copied ? openib_op_registered(size) : openib_op_on_heap(kind, 0);
    if (!op) {
        return NULL;
    }
    op->kind = (uint8_t) kind;
    op->flags = OPENIB_OP_URGENT | OPENIB_OP_NOTIFY;
    op->length = (uint32_t) size;
    op->peer = peer;
    op->transfer = *transfer;
    if (copied) {
        memcpy(openib_op_payload(op), transfer->local, size);
        op->transfer.local_keys = op->keys;
    }
    return op;
}

static size_t piece_size(const openib_peer_t *peer, size_t size)
{
    size_t largest = LARGEST_PIECE;
    for (unsigned i = 0; i < openib.port_count; i++) {
        uint32_t limit = openib.ports[i]->hca.max_msg_sz;
        largest = limit && limit < largest ? limit : largest;
    }
    if (peer->stripe_count < 2 || size < 2 * SMALLEST_STRIPE) {
        return largest;
    }
    return MIN(MAX(roundup(howmany(size, peer->stripe_count), 4096), SMALLEST_STRIPE), largest);
}

static bool add_pieces(openib_peer_t *peer, struct openib_op *whole, size_t size, size_t piece)
{
    struct kit_list pieces = KIT_LIST_INITIALIZER(pieces);
    for (size_t offset = 0; offset < size; offset += piece) {
        struct openib_op *op =
            create(peer, whole->kind, &whole->transfer, MIN(piece, size - offset));
        if (!op) {
            openib_ops_discard(&pieces);
            return false;
        }
        op->flags = OPENIB_OP_URGENT | (peer->stripe_count > 1 ? OPENIB_OP_STRIPED : 0);
        op->transfer.local = (uint8_t *) op->transfer.local + offset;
        op->transfer.remote += offset;
        op->transfer.whole = whole;
        kit_list_push_back(&pieces, &op->node);
    }
    whole->transfer.pieces_left = howmany(size, piece);
    for (struct kit_list *node; (node = kit_list_pop_front(&pieces));) {
        openib_backlog_add(peer, kit_container_of(node, struct openib_op, node));
    }
    return true;
}

static bool enqueue(openib_peer_t *peer, struct openib_op *op, size_t size)
{
    if (op->kind >= OPENIB_OP_FETCH_ADD && peer->card && !peer->card->device_atomics) {
        return openib_atomic_ask(peer, op);
    }
    size_t piece = size > SMALLEST_STRIPE ? piece_size(peer, size) : size;
    if (size > piece) {
        return add_pieces(peer, op, size, piece);
    }
    openib_backlog_add(peer, op);
    return true;
}

static int start(openib_peer_t *peer, enum openib_op_kind kind,
                 const struct openib_transfer *transfer, size_t size)
{
    openib_enter();
    struct openib_op *op = create(peer, kind, transfer, size);
    bool started = op && enqueue(peer, op, size);
    if (started) {
        openib_backlog_pump(peer);
    } else if (op) {
        openib_op_release(op);
    }
    openib_leave();
    return started ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

int openib_put(mca_btl_base_module_t *module, openib_peer_t *peer, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) module, (void) flags, (void) order;
    if (!local_handle && size > OPENIB_SMALL_SIZE) {
        return OPAL_ERR_BAD_PARAM;
    }
    struct openib_transfer transfer =
        describe(local, remote, local_handle, remote_handle, callback, context, data);
    return start(peer, OPENIB_OP_PUT, &transfer, size);
}

int openib_get(mca_btl_base_module_t *module, openib_peer_t *peer, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) module, (void) flags, (void) order;
    struct openib_transfer transfer =
        describe(local, remote, local_handle, remote_handle, callback, context, data);
    return local_handle || size == 0 ? start(peer, OPENIB_OP_GET, &transfer, size)
                                     : OPAL_ERR_BAD_PARAM;
}

int openib_atomic_fop(mca_btl_base_module_t *module, openib_peer_t *peer, void *local,
                      uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
                      mca_btl_base_registration_handle_t *remote_handle,
                      mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int order,
                      mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) module, (void) order;
    if (operation != MCA_BTL_ATOMIC_ADD || flags != 0) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    struct openib_transfer transfer =
        describe(local, remote, local_handle, remote_handle, callback, context, data);
    transfer.operand = operand;
    return start(peer, OPENIB_OP_FETCH_ADD, &transfer, sizeof(uint64_t));
}

int openib_atomic_cswap(mca_btl_base_module_t *module, openib_peer_t *peer, void *local,
                        uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
                        mca_btl_base_registration_handle_t *remote_handle, uint64_t compare,
                        uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) module, (void) order;
    if (flags != 0) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    struct openib_transfer transfer =
        describe(local, remote, local_handle, remote_handle, callback, context, data);
    transfer.compare = compare;
    transfer.operand = value;
    return start(peer, OPENIB_OP_COMPARE_SWAP, &transfer, sizeof(uint64_t));
}

static void post(struct openib_link *link, struct openib_op *op)
{
    static const enum ibv_wr_opcode opcodes[] = {
        [OPENIB_OP_PUT] = IBV_WR_RDMA_WRITE,
        [OPENIB_OP_GET] = IBV_WR_RDMA_READ,
        [OPENIB_OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
        [OPENIB_OP_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
    };
    const struct openib_transfer *transfer = &op->transfer;
    uint32_t key =
        le32toh(transfer->remote_keys[link->peer->card->ports[link->path->remote].device]);
    struct ibv_sge sge = {
        .addr = (uintptr_t) (op->pool ? openib_op_payload(op) : transfer->local),
        .length = op->length,
        .lkey = op->length ? transfer->local_keys->local_keys[link->qp->device->index] : 0,
    };
    struct ibv_send_wr request = openib_request_for(link, opcodes[op->kind], &sge);
    request.num_sge = op->length > 0;
    if (op->kind == OPENIB_OP_PUT || op->kind == OPENIB_OP_GET) {
        request.wr.rdma.remote_addr = transfer->remote;
        request.wr.rdma.rkey = key;
    } else {
        bool adds = op->kind == OPENIB_OP_FETCH_ADD;
        request.wr.atomic.remote_addr = transfer->remote;
        request.wr.atomic.rkey = key;
        request.wr.atomic.compare_add = adds ? transfer->operand : transfer->compare;
        request.wr.atomic.swap = adds ? 0 : transfer->operand;
    }
    if (op->kind == OPENIB_OP_PUT && op->length <= link->qp->max_inline) {
        request.send_flags = IBV_SEND_INLINE;
    }
    link->messages_aside++;
    link->transfer_bytes += op->length;
    openib_post(link, op, &request);
}

bool openib_transfer_post_first(openib_peer_t *peer)
{
    struct openib_op *op = openib_op_first(&peer->transfers);
    struct openib_link *link =
        op->flags & OPENIB_OP_STRIPED ? openib_route_stripe(peer) : openib_route_transfers(peer);
    if (!link || !openib_link_has_room(link)) {
        return false;
    }
    kit_list_remove(&op->node);
    post(link, op);
    return true;
}

void openib_transfer_confirmed(struct openib_op *op)
{
    struct openib_counters *counters = &op->link->port->counters;
    counters->puts += op->kind == OPENIB_OP_PUT;
    counters->gets += op->kind == OPENIB_OP_GET;
    counters->atomics += op->kind >= OPENIB_OP_FETCH_ADD;
    op->link->transfer_bytes -= op->length;

    struct openib_op *whole = op->transfer.whole;
    openib_op_finish(op);
    if (whole && --whole->transfer.pieces_left == 0) {
        openib_op_finish(whole);
    }
}
