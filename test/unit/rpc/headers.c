/* The transport header, the private data, and the layout of calls and replies. */
#include "contrib/rpcrdma/protocol/greeting.h"
#include "contrib/rpcrdma/protocol/layout.h"
#include "test/unit/rpc/properties.h"
#include "test/unit/rpc/words.h"

static struct message message;
static struct wire_header header;

static enum wire_verdict decode(void)
{
    struct kit_reader reader = kit_reader_on(message.bytes, message.size);
    return wire_decode(&reader, &header);
}

TEST(every_list_is_decoded)
{
    SPELL(&message, 7, 1, 32, WIRE_NOMSG);
    APPEND(&message, 1, 0, 10, 100, 1, 2, 1, 0, 11, 20, 0, 0, 1, 48, 12, 5, 0, 0, 0);
    APPEND(&message, 1, 2, 13, 6, 0, 0, 14, 7, 0, 0, 1, 0, 0);
    APPEND(&message, 1, 1, 15, 4096, 0, 0);
    assert_int_equal(decode(), WIRE_OK);
    assert_int_equal(header.credits, 32);
    assert_int_equal(header.segments[0].offset, 0x100000002);
    assert_int_equal(header.read_count, 2);
    assert_int_equal(header.reads[1].position, 48);
    assert_int_equal(header.write_count, 2);
    assert_int_equal(wire_chunk_length(&header, &header.writes[0]), 13);
    assert_int_equal(wire_chunk_length(&header, &header.reply), 4096);
    assert_int_equal(layout_call_length(&header, 0), 120 + 8);
    while (message.size-- > 0) {
        assert_int_equal(decode(), message.size < 28 ? WIRE_DISCARD : WIRE_BAD_HEADER);
    }
}

TEST(bad_headers_get_their_verdicts)
{
    SPELL(&message, 7, 0, 1, WIRE_MSG, 0, 0, 0);
    assert_int_equal(decode(), WIRE_BAD_VERSION);
    SPELL(&message, 7, 1, 1, WIRE_DONE, 0, 0, 0);
    assert_int_equal(decode(), WIRE_DISCARD);
    SPELL(&message, 7, 1, 1, WIRE_MSGP, 0, 0, 0);
    assert_int_equal(decode(), WIRE_BAD_HEADER);
    SPELL(&message, 7, 1, 1, WIRE_MSG, 0, 2, 0);
    assert_int_equal(decode(), WIRE_BAD_HEADER);
    SPELL(&message, 7, 1, 1, WIRE_MSG, 0, 0, 1, 1, 9, 2, UINT32_MAX, UINT32_MAX - 1);
    assert_int_equal(decode(), WIRE_BAD_HEADER); /* the segment wraps around */
}

TEST(limits_are_exact)
{
    for (uint32_t extra = 0; extra < 2; extra++) {
        SPELL(&message, 7, 1, 1, WIRE_MSG, 0, 0, 1, WIRE_MAX_SEGMENTS + extra);
        for (uint32_t i = 0; i < WIRE_MAX_SEGMENTS + extra; i++) {
            APPEND(&message, i, 1, 0, 0);
        }
        assert_int_equal(decode(), extra ? WIRE_BAD_HEADER : WIRE_OK);

        SPELL(&message, 7, 1, 1, WIRE_MSG);
        for (uint32_t i = 0; i < WIRE_MAX_CHUNKS + extra; i++) {
            APPEND(&message, 1, 8 * i + 8, i, 4, 0, 0);
        }
        APPEND(&message, 0, 0, 0);
        assert_int_equal(decode(), extra ? WIRE_BAD_HEADER : WIRE_OK);
    }
}

TEST(errors_are_shorter_than_other_headers)
{
    SPELL(&message, 7, 1, 1, WIRE_ERROR, WIRE_ERR_CHUNK);
    assert_int_equal(decode(), WIRE_OK);
    assert_int_equal(header.note, 0);
    assert_int_equal(wire_encoded_size(&header), 20);
    APPEND(&message, 5000);
    assert_int_equal(decode(), WIRE_OK);
    assert_int_equal(header.note, 5000);
    message.size = 16;
    assert_int_equal(decode(), WIRE_DISCARD);
}

TEST(overlapping_read_chunks_are_refused)
{
    SPELL(&message, 7, 1, 1, WIRE_MSG, 1, 40, 1, 5, 0, 0, 1, 44, 2, 4, 0, 0, 0, 0, 0);
    assert_int_equal(decode(), WIRE_OK);
    assert_int_equal(layout_call_length(&header, 100), 0);
    header.reads[1].position = 48;
    assert_int_equal(layout_call_length(&header, 40), 52);
    assert_int_equal(layout_call_length(&header, 36), 0);
}

static uint32_t append_segment(struct kit_prng *prng, uint32_t longest)
{
    uint32_t length = kit_prng_below(prng, 8) ? kit_prng_below(prng, longest) : 0;
    APPEND(&message, kit_prng_next(prng), length, kit_prng_below(prng, 9), kit_prng_next(prng));
    return length;
}

static void append_chunk(struct kit_prng *prng)
{
    uint32_t count = kit_prng_below(prng, 5);
    APPEND(&message, 1, count);
    while (count-- > 0) {
        append_segment(prng, 1500);
    }
}

static void make_call(struct kit_prng *prng)
{
    bool is_long = kit_prng_below(prng, 2);
    SPELL(&message, kit_prng_next(prng), 1, 1, is_long ? WIRE_NOMSG : WIRE_MSG);
    if (is_long) {
        APPEND(&message, 1, 0, 1, 200, 0, 0, 1, 0);
        append_segment(prng, 100);
    }
    for (uint32_t end = 0, chunks = kit_prng_below(prng, 4); chunks > 0; chunks--) {
        uint32_t position = end + 4 + 4 * kit_prng_below(prng, 15), length = 0;
        for (uint64_t left = 1 + kit_prng_below(prng, 3); left > 0; left--) {
            APPEND(&message, 1, position);
            length += append_segment(prng, 300);
        }
        end = position + wire_padded(length);
    }
    APPEND(&message, 0);
    for (uint64_t left = kit_prng_below(prng, 3); left > 0; left--) {
        append_chunk(prng);
    }
    APPEND(&message, 0);
    if (kit_prng_below(prng, 4)) {
        append_chunk(prng);
    } else {
        APPEND(&message, 0);
    }
    kit_prng_fill(prng, message.bytes + message.size, 200);
    message.size += is_long ? 0 : 200;
}

TEST(any_call_is_assembled_and_answered)
{
    struct kit_prng prng = {8166};
    for (int i = 0; i < 4000; i++) {
        make_call(&prng);
        assert_true(check_message(message.bytes, message.size));
        damage(&message, &prng);
        check_message(message.bytes, message.size);
    }
}

TEST(private_data_is_negotiated)
{
    struct greeting ours = {8192, 8192, .remote_invalidation = true, .extension = true};
    struct greeting theirs = greeting_decode("\xf6\xab\x0e\x18\x01\x01\x03\xff\0\0\0\0", 12);
    struct greeting agreed = greeting_agree(&ours, &theirs);
    assert_int_equal(agreed.send_size, 8192);
    assert_int_equal(agreed.receive_size, 4096);
    assert_true(agreed.remote_invalidation && !agreed.extension);

    assert_int_equal(greeting_decode(NULL, 0).send_size, 1024);
    assert_int_equal(greeting_decode("\xf6\xab\x0e\x18\x02\x01\x03\x03", 8).send_size, 1024);
    assert_int_equal(greeting_decode("\xf6\xab\x0e\x18\x01\x01\x03\x03", 7).send_size, 1024);

    struct kit_prng prng = {8797};
    for (int i = 0; i < 2000; i++) {
        message.size = greeting_encode(&ours, message.bytes);
        damage(&message, &prng);
        check_greeting(message.bytes, message.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_list_is_decoded),
        cmocka_unit_test(bad_headers_get_their_verdicts),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(errors_are_shorter_than_other_headers),
        cmocka_unit_test(overlapping_read_chunks_are_refused),
        cmocka_unit_test(any_call_is_assembled_and_answered),
        cmocka_unit_test(private_data_is_negotiated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
