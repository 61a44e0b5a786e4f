#include "opal/mca/btl/openib/btl_openib_atomic.h"

#include "opal/mca/btl/openib/btl_openib_control.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"

enum {
    WIRE_FETCH_ADD = 1,
    WIRE_COMPARE_SWAP = 2,
};

bool openib_atomics_by_device(void)
{
    bool wanted = openib_params.atomics == OPENIB_ATOMICS_DEVICE ||
                  (openib_params.atomics == OPENIB_ATOMICS_AUTO && !openib_params.recovery_timeout);
    /* Two devices' atomics exclude each other only if both are atomic for the whole host. */
    for (unsigned i = 0; i < openib.device_count; i++) {
        enum ibv_atomic_cap reach = openib.devices[i]->hca->attr.atomic_cap;
        wanted &= reach == IBV_ATOMIC_GLOB || (reach == IBV_ATOMIC_HCA && openib.device_count == 1);
    }
    return wanted;
}

bool openib_atomic_ask(openib_peer_t *peer, struct openib_op *op)
{
    uint8_t bytes[OPENIB_CONTROL_MAX];
    struct kit_writer request = kit_writer_on(bytes, sizeof(bytes));
    kit_put_u8(&request, op->kind == OPENIB_OP_FETCH_ADD ? WIRE_FETCH_ADD : WIRE_COMPARE_SWAP);
    kit_put_u32(&request, le32toh(op->transfer.remote_keys[0]));
    kit_put_u64(&request, op->transfer.remote);
    kit_put_u64(&request, op->transfer.operand);
    kit_put_u64(&request, op->transfer.compare);
    if (!openib_control_introduce(peer) ||
        !openib_control_send(peer, OPENIB_TAG_ATOMIC, bytes, request.used)) {
        return false;
    }
    kit_list_push_back(&peer->atomics, &op->node);
    return true;
}

bool openib_atomic_serve(openib_peer_t *peer, struct kit_reader *message)
{
    uint8_t operation = kit_get_u8(message);
    uint32_t key = htole32(kit_get_u32(message));
    uint64_t *word = openib_registrations_atomic_word(key, kit_get_u64(message));
    uint64_t operand = kit_get_u64(message);
    uint64_t fetched = kit_get_u64(message);
    if (message->overflow || (operation != WIRE_FETCH_ADD && operation != WIRE_COMPARE_SWAP)) {
        return false;
    }
    if (word && operation == WIRE_FETCH_ADD) {
        fetched = __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);
    } else if (word) {
        __atomic_compare_exchange_n(word, &fetched, operand, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    }

    uint8_t bytes[OPENIB_CONTROL_MAX];
    struct kit_writer answer = kit_writer_on(bytes, sizeof(bytes));
    kit_put_u8(&answer, word != NULL);
    kit_put_u64(&answer, fetched);
    openib_control_send(peer, OPENIB_TAG_ATOMIC_RESULT, bytes, answer.used);
    return true;
}

bool openib_atomic_answered(openib_peer_t *peer, struct kit_reader *message)
{
    bool performed = kit_get_u8(message);
    uint64_t fetched = kit_get_u64(message);
    /* One stream carries the requests and one the answers, so they match in order. */
    struct openib_op *op = openib_op_first(&peer->atomics);
    if (message->overflow || !op) {
        return false;
    }
    if (!performed) {
        openib_fail("access refused", OPENIB_FACTS(openib_peer_text(peer)));
        return true;
    }
    kit_list_remove(&op->node);
    memcpy(op->transfer.local, &fetched, sizeof(fetched));
    openib_op_finish(op);
    return true;
}
