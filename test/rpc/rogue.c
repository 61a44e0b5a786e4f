/* Usage: rogue HOST PORT SCENARIO[,SCENARIO...]
 * A client that writes its own headers, good and bad, and checks each answer against RFC 8166. */
#include <signal.h>
#include <unistd.h>

#include "test/rpc/raw.h"

#define NO_CHUNKS 0, 0, 0
#define RPC_CALL(xid, procedure)                                                                   \
    (xid), CALL, 2, TEST_PROGRAM, TEST_VERSION, (procedure), AUTH_NONE, 0, AUTH_NONE, 0
#define RPC_REPLY(xid) (xid), REPLY, MSG_ACCEPTED, AUTH_NONE, 0, SUCCESS
#define CALL_SIZE      40
#define REPLY_SIZE     24

static struct raw *connect_plainly(void)
{
    return raw_connect(NULL, 0, RAW_SLOTS);
}

/* Offers 4 KiB each way. */
static struct raw *connect_roomily(void)
{
    return raw_connect("\xf6\xab\x0e\x18\x01\x00\x03\x03", 8, RAW_SLOTS);
}

static void exchange(struct raw *raw)
{
    CHECK(raw_send(raw) && raw_receive(raw));
}

/* Also shows that nothing else was sent in the meantime. */
static void check_still_served(struct raw *raw)
{
    PUT(raw, 0x600d, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(0x600d, PROC_NULL));
    exchange(raw);
    EXPECT(raw, 0x600d, 1, ANY, RDMA_MSG, NO_CHUNKS, RPC_REPLY(0x600d));
    CHECK(kit_reader_left(&raw->in) == 0);
}

static void expect_err_chunk(struct raw *raw, uint32_t xid)
{
    exchange(raw);
    EXPECT(raw, xid, 1, ANY, RDMA_ERROR, ERR_CHUNK);
    CHECK(kit_reader_left(&raw->in) == 0);
    check_still_served(raw);
}

static void expect_disconnect(struct raw *raw)
{
    raw_await_disconnect(raw);
    raw_close(raw);
    raw = connect_plainly();
    check_still_served(raw);
    raw_close(raw);
}

static void wrong_version(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 5, 2, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(5, PROC_NULL));
    exchange(raw);
    EXPECT(raw, 5, 2, ANY, RDMA_ERROR, ERR_VERS, 1, 1);
    check_still_served(raw);
    raw_close(raw);
}

static void discarded(void)
{
    struct raw *raw = connect_plainly();
    for (size_t length = 0; length < 28; length++) {
        PUT(raw, 5, 1, 1, RDMA_MSG, NO_CHUNKS);
        raw->out.used = length;
        CHECK(raw_send(raw));
        check_still_served(raw);
    }
    PUT(raw, 6, 1, 1, RDMA_DONE, NO_CHUNKS);
    CHECK(raw_send(raw));
    PUT(raw, 7, 1, 1, RDMA_ERROR, ERR_VERS, 1, 1);
    CHECK(raw_send(raw));
    PUT(raw, 8, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_REPLY(8)); /* to a call that nobody made */
    CHECK(raw_send(raw));
    check_still_served(raw);
    raw_close(raw);
}

static void malformed(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 1, 1, 1, RDMA_MSGP, 0, 0, NO_CHUNKS, RPC_CALL(1, PROC_NULL));
    expect_err_chunk(raw, 1);
    PUT(raw, 2, 1, 1, 77, NO_CHUNKS, RPC_CALL(2, PROC_NULL));
    expect_err_chunk(raw, 2);
    PUT(raw, 3, 1, 1, RDMA_NOMSG, NO_CHUNKS);
    expect_err_chunk(raw, 3);
    PUT(raw, 4, 1, 1, RDMA_MSG, NO_CHUNKS);
    expect_err_chunk(raw, 4);
    PUT(raw, 5, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(55, PROC_NULL));
    expect_err_chunk(raw, 5);
    const uint32_t bad_positions[] = {0, 6, 400};
    for (int i = 0; i < 3; i++) {
        PUT(raw, 6, 1, 1, RDMA_MSG, 1, bad_positions[i], SEGMENT(raw, 0, 8), NO_CHUNKS);
        PUT(raw, RPC_CALL(6, PROC_NULL));
        expect_err_chunk(raw, 6);
    }
    raw_close(raw);
}

static void endless_lists(void)
{
    struct raw *raw = connect_roomily();
    PUT(raw, 1, 1, 1, RDMA_NOMSG);
    while (raw->out.used + 24 <= 4096) {
        PUT(raw, 1, 0, SEGMENT(raw, 0, 4));
    }
    expect_err_chunk(raw, 1);
    PUT(raw, 2, 1, 1, RDMA_MSG, 0);
    while (raw->out.used + 8 <= 4096) {
        PUT(raw, 1, 0);
    }
    expect_err_chunk(raw, 2);
    PUT(raw, 3, 1, 1, RDMA_MSG, 0, 1, 0xffffffff, SEGMENT(raw, 0, 4));
    expect_err_chunk(raw, 3);
    PUT(raw, 4, 1, 1, RDMA_MSG, 0, 0, 1, 0x10000001, SEGMENT(raw, 0, 4), RPC_CALL(4, PROC_NULL));
    expect_err_chunk(raw, 4);
    raw_close(raw);
}

static void oversized(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 1, 1, 1, RDMA_NOMSG, 1, 0, SEGMENT(raw, 0, 0x7fffffff), NO_CHUNKS);
    expect_err_chunk(raw, 1);
    /* These add up to 64 in 32 bits. */
    PUT(raw, 2, 1, 1, RDMA_NOMSG, 1, 0, SEGMENT(raw, 0, 0xffffffc0), 1, 0, SEGMENT(raw, 0, 128));
    PUT(raw, NO_CHUNKS);
    expect_err_chunk(raw, 2);
    raw_close(raw);
}

static void no_room(void)
{
    struct raw *raw = connect_plainly();
    const uint32_t most = 1024 - 28 - REPLY_SIZE - 4; /* without private data, 1 KiB is the limit */
    PUT(raw, 1, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(1, PROC_FETCH), most);
    exchange(raw);
    CHECK(raw->in.size == 1024);
    PUT(raw, 2, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(2, PROC_FETCH), most + 1);
    expect_err_chunk(raw, 2);
    PUT(raw, 3, 1, 1, RDMA_MSG, 0, 0, 1, 1, SEGMENT(raw, 0, 2000), RPC_CALL(3, PROC_FETCH), 2000);
    expect_err_chunk(raw, 3);
    CHECK(raw->window[0] == 0 && raw->window[3] == 0);
    raw_close(raw);
}

static void negotiation(void)
{
    /* After another layer's bytes: we send 1 KiB and receive 2. */
    struct raw *raw = raw_connect("xyz\xf6\xab\x0e\x18\x01\x00\x00\x01", 11, RAW_SLOTS);
    CHECK(memcmp(raw->greeting, "\xf6\xab\x0e\x18\x01", 5) == 0);
    CHECK(memcmp(raw->greeting + 6, "\x03\x03\0\0\0\0", 6) == 0);
    PUT(raw, 1, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(1, PROC_FETCH), 2048 - 56);
    exchange(raw);
    CHECK(raw->in.size == 2048);
    PUT(raw, 2, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(2, PROC_FETCH), 2048 - 55);
    expect_err_chunk(raw, 2);
    raw_close(raw);
}

/* A call in two scattered segments, and a reply in three of which the last stays unused. */
static void long_messages(void)
{
    struct raw *raw = connect_plainly();
    struct blob body = pattern(3001, 7);
    uint8_t whole[4096] = {0};
    struct kit_writer call = kit_writer_on(whole, sizeof(whole));
    raw_put(&call, WORDS(RPC_CALL(1, PROC_ECHO), 0, body.length));
    kit_put_bytes(&call, body.bytes, body.length);
    kit_put_space(&call, 3);
    kit_put_u32(&call, 99);
    memcpy(raw->window + 9000, whole, 33);
    memcpy(raw->window, whole + 33, call.used - 33);
    PUT(raw, 1, 1, 1, RDMA_NOMSG, 1, 0, SEGMENT(raw, 9000, 33), 1, 0,
        SEGMENT(raw, 0, call.used - 33), 0, 0);
    PUT(raw, 1, 3, SEGMENT(raw, 20000, 32), SEGMENT(raw, 30000, 8000), SEGMENT(raw, 40000, 500));
    exchange(raw);
    EXPECT(raw, 1, 1, ANY, RDMA_NOMSG, 0, 0, 1, 3, SEGMENT(raw, 20000, 32),
           SEGMENT(raw, 30000, 3008), SEGMENT(raw, 40000, 0));
    raw->in = kit_reader_on(raw->window + 20000, 32);
    EXPECT(raw, RPC_REPLY(1), 0, 3001);
    CHECK(memcmp(raw->window + 30000, body.bytes, 3001) == 0);
    CHECK(memcmp(raw->window + 33001, "\0\0\0\0\0\0\x63", 7) == 0);
    free(body.bytes);
    raw_close(raw);
}

/* Two positioned Read chunks of odd lengths. The result goes to the first Write chunk, without
 * padding; the second one and the Reply chunk come back unused. */
static void placement(void)
{
    struct raw *raw = connect_plainly();
    struct blob body = pattern(5001, 8);
    memcpy(raw->window, body.bytes, body.length);
    memcpy(raw->window + 6000, "label", 5);
    memset(raw->window + 10000, 0xee, 20000);
    PUT(raw, 1, 1, 1, RDMA_MSG, 1, CALL_SIZE + 4, SEGMENT(raw, 6000, 5));
    PUT(raw, 1, CALL_SIZE + 16, SEGMENT(raw, 0, 1), 1, CALL_SIZE + 16, SEGMENT(raw, 1, 5000), 0);
    PUT(raw, 1, 2, SEGMENT(raw, 10000, 1000), SEGMENT(raw, 20000, 8000));
    PUT(raw, 1, 1, SEGMENT(raw, 40000, 100), 0, 1, 1, SEGMENT(raw, 50000, 4000));
    PUT(raw, RPC_CALL(1, PROC_ECHO), 5, 5001, 99);
    exchange(raw);
    EXPECT(raw, 1, 1, ANY, RDMA_MSG, 0, 1, 2, SEGMENT(raw, 10000, 1000), SEGMENT(raw, 20000, 4001));
    EXPECT(raw, 1, 1, SEGMENT(raw, 40000, 0), 0, 1, 1, SEGMENT(raw, 50000, 0));
    EXPECT(raw, RPC_REPLY(1), 5, 0x6c616265, 0x6c000000, 5001, 99);
    CHECK(memcmp(raw->window + 10000, body.bytes, 1000) == 0 && raw->window[11000] == 0xee);
    CHECK(memcmp(raw->window + 20000, body.bytes + 1000, 4001) == 0 && raw->window[24001] == 0xee);

    PUT(raw, 2, 1, 1, RDMA_MSG, 0, 1, 1, SEGMENT(raw, 0, 4), 0, 0);
    PUT(raw, RPC_CALL(2, PROC_ECHO), 0, 8, 1, 2, 99);
    expect_err_chunk(raw, 2);
    free(body.bytes);
    raw_close(raw);
}

static void bad_rpc(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 1, 1, 1, RDMA_MSG, NO_CHUNKS, 1, CALL, 3, TEST_PROGRAM, 1, 0, 0, 0, 0, 0);
    exchange(raw);
    EXPECT(raw, 1, 1, ANY, RDMA_MSG, NO_CHUNKS, 1, REPLY, MSG_DENIED, RPC_MISMATCH, 2, 2);
    PUT(raw, 2, 1, 1, RDMA_MSG, NO_CHUNKS, 2, CALL, 2, TEST_PROGRAM, 1, 0, AUTH_SYS, 9999);
    exchange(raw);
    EXPECT(raw, 2, 1, ANY, RDMA_MSG, NO_CHUNKS, 2, REPLY, MSG_DENIED, AUTH_ERROR, AUTH_BADCRED);
    check_still_served(raw);
    raw_close(raw);
}

/* The device breaks the connection, so no RDMA_ERROR can follow. */
static void bad_keys(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 1, 1, 1, RDMA_NOMSG, 1, 0, raw->mr->rkey ^ 0x5500, 64, 0, 4096, NO_CHUNKS);
    raw_send(raw);
    expect_disconnect(raw);

    raw = connect_plainly();
    PUT(raw, 2, 1, 1, RDMA_MSG, 0, 0, 1, 1, raw->mr->rkey ^ 0x5500, 9000, 0, 4096);
    PUT(raw, RPC_CALL(2, PROC_FETCH), 5000);
    raw_send(raw);
    expect_disconnect(raw);
}

static void over_threshold(void)
{
    struct raw *raw = connect_plainly();
    PUT(raw, 1, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(1, PROC_STORE), 6000);
    kit_put_space(&raw->out, 6000);
    raw_send(raw);
    expect_disconnect(raw);
}

/* For a server with few credits. */
static void flood(void)
{
    struct raw *raw = connect_plainly();
    for (uint32_t xid = 1; xid <= RAW_SLOTS; xid++) {
        PUT(raw, xid, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(xid, PROC_SLEEP), 300);
        if (!raw_send(raw)) {
            break;
        }
    }
    expect_disconnect(raw);
}

/* Posts no receive, so that the reply can never be delivered. */
static void deaf(void)
{
    struct raw *raw = raw_connect(NULL, 0, 0);
    PUT(raw, 1, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(1, PROC_FETCH), 900);
    CHECK(raw_send(raw));
    expect_disconnect(raw);
}

/* Dies with one call in the service, a reply to be written and a call to be read. */
static void vanish(void)
{
    struct raw *raw = connect_plainly();
    check_still_served(raw);
    PUT(raw, 1, 1, 8, RDMA_MSG, NO_CHUNKS, RPC_CALL(1, PROC_SLEEP), 200);
    CHECK(raw_send(raw));
    PUT(raw, 2, 1, 8, RDMA_MSG, 0, 0, 1, 1, SEGMENT(raw, 0, RAW_WINDOW_SIZE));
    PUT(raw, RPC_CALL(2, PROC_FETCH), 200000);
    CHECK(raw_send(raw));
    PUT(raw, 3, 1, 8, RDMA_MSG, 1, CALL_SIZE + 4, SEGMENT(raw, 0, 200000), NO_CHUNKS);
    PUT(raw, RPC_CALL(3, PROC_STORE), 200000);
    CHECK(raw_send(raw));
    raise(SIGKILL);
}

/* Asks for a connection, and never looks at the answer. */
static void hesitate(void)
{
    raw_request(NULL, 0, 1);
    pause();
}

/* Through the gateway. The callback has the same XID as the call that is waiting for it. */
static void callback(void)
{
    struct raw *raw = connect_plainly();
    for (int i = 0; i < 3; i++) {
        PUT(raw, CALLBACK_XID, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(CALLBACK_XID, PROC_CALLBACK),
            996);
        exchange(raw);
        CHECK(raw->in.size == 1024);
        EXPECT(raw, CALLBACK_XID, 1, ANY, RDMA_MSG, NO_CHUNKS, CALLBACK_XID, CALL, 2, 0x40000000);
        PUT(raw, CALLBACK_XID, 1, 1, RDMA_MSG, NO_CHUNKS);
        PUT(raw, CALLBACK_XID, REPLY, MSG_ACCEPTED, AUTH_NONE, 0, PROC_UNAVAIL);
        exchange(raw);
        EXPECT(raw, CALLBACK_XID, 1, ANY, RDMA_MSG, NO_CHUNKS, RPC_REPLY(CALLBACK_XID),
               PROC_UNAVAIL);
    }
    PUT(raw, 9, 1, 1, RDMA_MSG, NO_CHUNKS, RPC_CALL(9, PROC_CALLBACK), 1000);
    exchange(raw);
    EXPECT(raw, 9, 1, ANY, RDMA_MSG, NO_CHUNKS, RPC_REPLY(9), SYSTEM_ERR);
    raw_close(raw);
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"wrong_version", wrong_version},
                                            {"discarded", discarded},
                                            {"malformed", malformed},
                                            {"endless_lists", endless_lists},
                                            {"oversized", oversized},
                                            {"no_room", no_room},
                                            {"negotiation", negotiation},
                                            {"long_messages", long_messages},
                                            {"placement", placement},
                                            {"bad_rpc", bad_rpc},
                                            {"bad_keys", bad_keys},
                                            {"over_threshold", over_threshold},
                                            {"flood", flood},
                                            {"deaf", deaf},
                                            {"vanish", vanish},
                                            {"hesitate", hesitate},
                                            {"callback", callback},
                                            {NULL, NULL}};
    return run_scenarios(argc, argv, table);
}
