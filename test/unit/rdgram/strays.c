/* Packets that are cut short, damaged or meant for another endpoint. */
#include "test/unit/rdgram/nodes.h"

static void catch_data_packet(void)
{
    set_trap(RDGRAM_DATA, 1, 0);
    send_message(A, B, 10);
    network_run(&network, 1 * MS);
}

TEST(short_packets_are_dropped_and_counted)
{
    catch_data_packet();
    size_t whole = trap.caught.length;
    for (trap.caught.length = 0; trap.caught.length < whole; trap.caught.length++) {
        network_inject(&network, &trap.caught, 0);
    }
    network_run(&network, 1 * MS);
    assert_int_equal(counters(B)->dropped_short, whole);
    assert_int_equal(counters(B)->packets_sent + ledgers[A][B].delivered, 0);
}

static void inject_with_byte_flipped(size_t offset)
{
    struct network_packet packet = trap.caught;
    packet.bytes[offset] ^= 0x41;
    network_inject(&network, &packet, 0);
    network_run(&network, 1 * MS);
}

TEST(foreign_packets_are_dropped_and_counted)
{
    catch_data_packet();
    inject_with_byte_flipped(0);  /* magic */
    inject_with_byte_flipped(2);  /* version */
    inject_with_byte_flipped(15); /* token */
    assert_int_equal(counters(B)->dropped_foreign, 3);
    assert_int_equal(counters(B)->packets_sent + ledgers[A][B].delivered, 0);
}

TEST(inconsistent_packets_are_dropped_and_counted)
{
    catch_data_packet();
    inject_with_byte_flipped(3);  /* type */
    inject_with_byte_flipped(32); /* sequence, far outside the window */
    assert_int_equal(counters(B)->dropped_invalid, 2);

    set_trap(RDGRAM_ACK, 1, 0);
    network_run(&network, 60 * MS);
    inject_with_byte_flipped(33); /* acknowledges what was never sent */
    inject_with_byte_flipped(47); /* holds what was never sent */
    assert_int_equal(counters(A)->dropped_invalid, 2);
    assert_int_equal(ledgers[A][B].reported, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(short_packets_are_dropped_and_counted),
        CASE(foreign_packets_are_dropped_and_counted),
        CASE(inconsistent_packets_are_dropped_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
