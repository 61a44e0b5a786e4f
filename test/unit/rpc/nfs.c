/* Finding the data of READ and READLINK in replies that are spelt out from the NFS RFCs. */
#include "contrib/rpcrdma/protocol/nfs.h"
#include "test/unit/rpc/properties.h"
#include "test/unit/rpc/words.h"

#define ACCEPTED 9, 1, 0, 2, 5, 0xaaaaaaaa, 0xaa000000, 0 /* with a verifier of five bytes */
#define HELLO    5, 0x68656c6c, 0x6f000000
#define STATE_ID 1, 2, 3, 4
#define CHANGE   1, 0, 5, 0, 6
#define ACE      0, 0, 7, 3, 0x61626300

static struct message message;

static enum nfs_binding classify(void)
{
    return nfs_classify_call(message.bytes, message.size);
}

/* Each must be "hello". */
static unsigned count_items(enum nfs_binding binding)
{
    struct reply reply = {.message = message.bytes, .length = message.size};
    nfs_find_items(binding, &reply);
    for (unsigned i = 0; i < reply.item_count; i++) {
        assert_int_equal(reply.items[i].length, 5);
        assert_memory_equal(message.bytes + reply.items[i].offset, "hello", 5);
    }
    return reply.item_count;
}

static void append_filler(unsigned words)
{
    while (words-- > 0) {
        APPEND(&message, 0xf1f1f1f1);
    }
}

TEST(calls_are_classified)
{
    SPELL(&message, 9, 0, 2, 100003, 3, 6, 1, 0);
    assert_int_equal(classify(), NFS3_READ);
    SPELL(&message, 9, 0, 2, 100003, 3, 7, 1, 0);
    assert_int_equal(classify(), NFS_NOTHING_DIRECT);
    SPELL(&message, 9, 0, 2, 100227, 3, 6, 1, 0);
    assert_int_equal(classify(), NFS_NOTHING_DIRECT);
    for (uint32_t service = 1; service <= 3; service++) {
        SPELL(&message, 9, 0, 2, 100003, 4, 1, 6, 20, 1, 0, 77, service, 0);
        assert_int_equal(classify(), service == 1 ? NFS4_COMPOUND : NFS_NOTHING_DIRECT);
    }
}

TEST(versions_2_and_3)
{
    SPELL(&message, ACCEPTED, 0);
    append_filler(17);
    APPEND(&message, HELLO);
    assert_int_equal(count_items(NFS2_READ), 1);
    SPELL(&message, ACCEPTED, 0, HELLO);
    assert_int_equal(count_items(NFS2_READLINK), 1);
    SPELL(&message, ACCEPTED, 0, 0, HELLO);
    assert_int_equal(count_items(NFS3_READLINK), 1);
    SPELL(&message, ACCEPTED, 0, 1);
    append_filler(21);
    APPEND(&message, 5, 1, HELLO);
    assert_int_equal(count_items(NFS3_READ), 1);
    message.size--;
    assert_int_equal(count_items(NFS3_READ), 0);
}

TEST(failures_have_no_data)
{
    SPELL(&message, ACCEPTED, 70, 0, 5, 1, HELLO);
    assert_int_equal(count_items(NFS3_READ), 0);
    SPELL(&message, 9, 1, 0, 0, 0, 4, 0, 0, 5, 1, HELLO);
    assert_int_equal(count_items(NFS3_READ), 0);
    SPELL(&message, 9, 1, 1, 0, 0, 0, 0, 0, 5, 1, HELLO);
    assert_int_equal(count_items(NFS3_READ), 0);
}

static void spell_long_compound(void)
{
    SPELL(&message, ACCEPTED, 2, 3, 0x74616700, 14);
    APPEND(&message, 53, 0, 1, 2, 3, 4, 1, 0, 29, 29, 0);  /* SEQUENCE */
    APPEND(&message, 22, 0);                               /* PUTFH */
    APPEND(&message, 18, 0, STATE_ID, CHANGE, 4, 1, 8, 0); /* OPEN */
    APPEND(&message, 18, 0, STATE_ID, CHANGE, 4, 0, 1, STATE_ID, 0, ACE);
    APPEND(&message, 18, 0, STATE_ID, CHANGE, 4, 0, 2, STATE_ID, 0, 1, 0, 9, ACE);
    APPEND(&message, 18, 0, STATE_ID, CHANGE, 4, 0, 3, 1, 0);
    APPEND(&message, 10, 0, 6, 1, 2);                                        /* GETFH */
    APPEND(&message, 25, 0, 1, HELLO);                                       /* READ */
    APPEND(&message, 9, 0, 2, 16, 0, 8, 0, 99);                              /* GETATTR */
    APPEND(&message, 26, 0, 7, 7, 1, 0, 3, 1, 0x61000000, 1, 2, 4, 1, 0, 1); /* READDIR */
    APPEND(&message, 38, 0, 100, 2, 7, 7);                                   /* WRITE */
    APPEND(&message, 27, 0, HELLO);                                          /* READLINK */
    APPEND(&message, 15, 2); /* LOOKUP, which fails */
    APPEND(&message, 25, 0, 1, HELLO);
}

TEST(compounds_are_walked)
{
    spell_long_compound();
    assert_int_equal(count_items(NFS4_COMPOUND), 2);
    SPELL(&message, ACCEPTED, 0, 0, 3, 27, 0, HELLO, 9999, 0, 27, 0, HELLO);
    assert_int_equal(count_items(NFS4_COMPOUND), 1);
    SPELL(&message, ACCEPTED, 0, 0, UINT32_MAX);
    for (int i = 0; i < WIRE_MAX_CHUNKS + 3; i++) {
        APPEND(&message, 27, 0, HELLO);
    }
    assert_int_equal(count_items(NFS4_COMPOUND), WIRE_MAX_CHUNKS);
}

TEST(items_stay_inside_a_damaged_reply)
{
    struct kit_prng prng = {8267};
    unsigned found = 0;
    for (int i = 0; i < 20000; i++) {
        spell_long_compound();
        damage(&message, &prng);
        found += check_nfs(message.bytes, message.size);
    }
    assert_true(found > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_classified),
        cmocka_unit_test(versions_2_and_3),
        cmocka_unit_test(failures_have_no_data),
        cmocka_unit_test(compounds_are_walked),
        cmocka_unit_test(items_stay_inside_a_damaged_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
