/* A bare RDMA connection, on which a test spells out every word. It shares no code with the
 * library's transport, so that the two cannot agree on a misreading of the RFC. */
#ifndef TEST_RPC_RAW_H
#define TEST_RPC_RAW_H

#include <rdma/rdma_cma.h>

#include "opal/mca/common/kit/codec.h"
#include "test/rpc/support.h"

#define RAW_SLOT_SIZE   8192
#define RAW_SLOTS       16
#define RAW_WINDOW_SIZE (256 * 1024)

enum {
    RDMA_MSG,
    RDMA_NOMSG,
    RDMA_MSGP,
    RDMA_DONE,
    RDMA_ERROR
};

enum {
    ERR_VERS = 1,
    ERR_CHUNK
};

struct raw {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id;
    struct ibv_pd *pd;
    struct ibv_cq *sends, *receives;
    struct ibv_mr *mr;     /* covers the three arrays; the peer may read and write them */
    uint8_t greeting[256]; /* the peer's private data, padded with zeros */
    struct kit_writer out; /* the next Send */
    struct kit_reader in;  /* the last message received */
    uint8_t received[RAW_SLOT_SIZE];

    uint8_t window[RAW_WINDOW_SIZE];
    uint8_t outgoing[RAW_SLOT_SIZE];
    uint8_t slots[RAW_SLOTS][RAW_SLOT_SIZE];
};

/* To the host and port of the command line. */
struct raw *raw_connect(const void *private_data, size_t size, unsigned receives);
struct raw *raw_request(const void *private_data, size_t size, unsigned receives); /* no more */
struct raw *raw_accept(void);
void raw_close(struct raw *raw);

/* Append words to `out`, or check the next ones of `in`. */
#define WORDS(...)       (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4
#define PUT(raw, ...)    raw_put(&(raw)->out, WORDS(__VA_ARGS__))
#define EXPECT(raw, ...) CHECK(raw_matches(&(raw)->in, WORDS(__VA_ARGS__)))
#define ANY              0xa11a11a1U /* matches every word but 0 */
void raw_put(struct kit_writer *writer, const uint32_t *words, size_t count);
bool raw_matches(struct kit_reader *reader, const uint32_t *words, size_t count);

/* The four words of a segment of the window. */
#define SEGMENT(raw, offset, length)                                                               \
    (raw)->mr->rkey, (length),                                                                     \
        (uint32_t) ((uint64_t) (uintptr_t) ((raw)->window + (offset)) >> 32),                      \
        (uint32_t) (uintptr_t) ((raw)->window + (offset))

/* Each waits for its completion, and is false if the connection has broken. */
bool raw_send(struct raw *raw);
bool raw_receive(struct raw *raw);

/* Between the start of the window and the peer's memory. */
enum ibv_wc_status raw_move(struct raw *raw, enum ibv_wr_opcode opcode, uint32_t key,
                            uint64_t address, uint32_t length);

void raw_await_disconnect(struct raw *raw);

#endif
