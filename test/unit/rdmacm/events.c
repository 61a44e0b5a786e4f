/* How cpc/rdmacm takes each event, the rare ones above all. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "opal/mca/common/kit/random.h"
#include "test/unit/rdmacm/stage.h"

static const struct rdmacm_message request = {
    .kind = RDMACM_REQUEST, .depths = {2, 64}, .body = {9}};
static const struct rdmacm_message acceptance = {.kind = RDMACM_ACCEPT, .depths = {3, 5}};
static const struct rdmacm_message refusal = {.kind = RDMACM_REFUSE};

static void deal(enum rdma_cm_event_type type, int status, const struct rdmacm_message *message)
{
    stage_event(stage.newest_id, type, status, message);
}

static void resolve(void)
{
    deal(RDMA_CM_EVENT_ADDR_RESOLVED, 0, NULL);
    deal(RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL);
}

static void open_and_ask(void)
{
    assert_true(stage_open());
    stage_connect();
    resolve();
}

static void assert_failed_for(const char *cause)
{
    assert_int_equal(stage.failures, 1);
    assert_non_null(strstr(stage.reason, cause));
}

static struct rdmacm_contact published(void)
{
    struct rdmacm_contact contact;
    assert_true(rdmacm_contact_decode(stage.module->blob, stage.module->blob_size, &contact));
    return contact;
}

static void the_asker_binds_its_source_and_takes_the_agreed_depths(void **state)
{
    (void) state;
    stage_reset();
    open_and_ask();
    assert_memory_equal(&stage.source, &stage.port.ip, sizeof(struct sockaddr_in));
    assert_true(stage.parameters.qp_num == 77 && stage.parameters.initiator_depth == 8);
    deal(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &acceptance);
    assert_true(stage.readies == 1 && stage.establishes == 1);
    assert_true(stage.rtr.max_dest_rd_atomic == 3 && stage.rtr.min_rnr_timer == 21);
    assert_true(stage.rts.max_rd_atomic == 5 && stage.rts.timeout == 19);
    assert_false(stage_skip_ahead());
    stage_close();
    assert_int_equal(stage.disconnects, 1);
}

static void on_iwarp_the_driver_moves_the_qp(void **state)
{
    (void) state;
    stage_reset();
    stage.port.link_layer = MCA_CPC_LINK_IWARP;
    open_and_ask();
    deal(RDMA_CM_EVENT_ESTABLISHED, 0, &acceptance);
    assert_true(stage.readies == 1 && stage.establishes == 0 &&
                stage.rtr.qp_state == IBV_QPS_RESET);
    stage_close();
}

static void address_and_route_errors_are_retried_and_then_explained(void **state)
{
    (void) state;
    stage_reset();
    assert_true(stage_open());
    stage_connect();
    for (int attempt = 1; attempt <= 4; attempt++) {
        assert_int_equal(stage.resolves, attempt);
        if (attempt % 2) {
            deal(RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH, NULL);
        } else {
            deal(RDMA_CM_EVENT_ADDR_RESOLVED, 0, NULL);
            deal(RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT, NULL);
        }
        assert_int_equal(stage_skip_ahead(), attempt < 4);
    }
    assert_failed_for("could not resolve the route to 10.0.0.1 port 40000 in 4 attempts");
    stage_close();
}

static void a_lost_event_does_not_hang_the_asker(void **state)
{
    (void) state;
    stage_reset();
    open_and_ask();
    assert_true(stage_skip_ahead());
    assert_failed_for("timed out");
    stage_close();
}

static void a_full_backlog_is_tried_again_and_a_refusal_is_not(void **state)
{
    (void) state;
    stage_reset();
    open_and_ask();
    deal(RDMA_CM_EVENT_REJECTED, 28, NULL);
    assert_true(stage_skip_ahead());
    resolve();
    deal(RDMA_CM_EVENT_REJECTED, 28, &refusal);
    assert_true(stage.connects == 2 && stage.refusals == 1 && stage.failures == 0);
    stage_close();
}

static void a_connect_error_is_a_reject_only_by_parameter(void **state)
{
    (void) state;
    for (int is_reject = 0; is_reject < 2; is_reject++) {
        stage_reset();
        stage.settings.reject_causes_connect_error = is_reject;
        open_and_ask();
        deal(RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO, NULL);
        assert_int_equal(stage.failures, !is_reject);
        assert_int_equal(stage_skip_ahead(), is_reject);
        stage_close();
    }
}

static void a_strange_answer_or_address_fails_the_link(void **state)
{
    (void) state;
    stage_reset();
    open_and_ask();
    deal(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, NULL);
    assert_failed_for("not this version");
    stage_close();

    stage_reset();
    assert_true(stage_open());
    stage.link.peer_blob_size--;
    stage_connect();
    assert_failed_for("malformed");
    stage_close();
}

static void the_asked_side_accepts_with_the_smaller_depths(void **state)
{
    (void) state;
    stage_reset();
    assert_true(stage_open());
    deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
    assert_true(stage.accepts == 1 && stage.readies == 1);
    assert_true(stage.parameters.initiator_depth == 16 &&
                stage.parameters.responder_resources == 2);
    deal(RDMA_CM_EVENT_ESTABLISHED, 0, NULL);
    deal(RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NULL);
    assert_true(stage.readies == 1 && stage.closings == 1);
    stage_close();
}

static void a_disconnect_waits_while_the_port_is_down(void **state)
{
    (void) state;
    stage_reset();
    assert_true(stage_open());
    deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
    stage.port_is_down = true;
    stage.module->close(stage.module, &stage.link);
    deal(RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
    assert_true(stage_skip_ahead());
    assert_true(stage.disconnects == 0 && stage.closings == 0 && stage.live_ids == 2);
    stage.port_is_down = false;
    assert_true(stage_skip_ahead());
    assert_int_equal(stage.disconnects, 1);
    stage_close();
}

static void strangers_refusals_and_broken_qps_are_rejected(void **state)
{
    (void) state;
    stage_reset();
    assert_true(stage_open());
    deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, NULL);
    assert_true(stage.rejects == 1 && stage.offers == 0);

    struct rdmacm_message answer;
    stage.refuses_offers = true;
    deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
    assert_true(rdmacm_message_decode(stage.private_data, RDMACM_WIRE_MAX, 0, &answer));
    assert_true(answer.kind == RDMACM_REFUSE && answer.body[MCA_CPC_REPLY_SIZE - 1] == 9);

    stage.refuses_offers = false;
    stage.modify_error = ENETUNREACH;
    deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
    assert_failed_for("could not accept");
    assert_true(rdmacm_message_decode(stage.private_data, RDMACM_WIRE_MAX, 0, &answer));
    stage_close();

    stage_reset();
    open_and_ask();
    deal(RDMA_CM_EVENT_REJECTED, 28, &answer);
    assert_failed_for("the peer could not accept (Network is unreachable)");
    stage_close();
}

static void ranks_take_consecutive_ports_and_keep_them_when_the_address_moves(void **state)
{
    (void) state;
    stage_reset();
    stage.settings.port = 5000;
    stage.ports_taken_below = 5003;
    assert_true(stage_open());
    assert_int_equal(published().port, 5003);

    stage.ports_taken_below = 6000;
    stage_event(stage.listener, RDMA_CM_EVENT_ADDR_CHANGE, 0, NULL);
    assert_null(stage.listener);
    stage.ports_taken_below = 0;
    assert_true(stage_skip_ahead());
    assert_int_equal(ntohs(rdma_get_src_port(stage.listener)), 5003);
    stage_close();
}

static void after_removal_of_the_device_links_fail_at_once(void **state)
{
    (void) state;
    stage_reset();
    assert_true(stage_open());
    stage_event(stage.listener, RDMA_CM_EVENT_DEVICE_REMOVAL, 0, NULL);
    stage_connect();
    assert_failed_for("device was removed");
    stage_close();
}

static void infiniband_uses_its_gid_or_else_its_ip_address(void **state)
{
    (void) state;
    stage_reset();
    stage.port.link_layer = MCA_CPC_LINK_INFINIBAND;
    stage.has_af_ib = true;
    open_and_ask();
    assert_int_equal(stage.source.ss_family, AF_IB);
    assert_memory_equal(stage.private_data, (uint8_t[RDMACM_AF_IB_GAP]){0}, RDMACM_AF_IB_GAP);
    stage_close();

    stage.has_af_ib = false;
    assert_true(stage_open());
    assert_int_equal(published().family, RDMACM_IPV4);
    stage_close();

    stage.port.ip.ss_family = AF_UNSPEC;
    assert_false(stage_open());
    assert_non_null(strstr(stage.reason, "no IP address"));
    assert_int_equal(stage.live_ids, 0);
}

static void deal_at_random(struct kit_prng *prng)
{
    const struct rdmacm_message *messages[] = {NULL, &request, &acceptance, &refusal};
    const int statuses[] = {0, 8, 28, -ETIMEDOUT};
    enum rdma_cm_event_type type = kit_prng_below(prng, RDMA_CM_EVENT_TIMEWAIT_EXIT + 1);
    if (!stage.newest_id || type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        stage_skip_ahead();
    } else if (kit_prng_below(prng, 4) == 0 && stage.connects == 0) {
        deal(RDMA_CM_EVENT_ADDR_RESOLVED, 0, NULL);
        if (stage.newest_id) {
            deal(RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL);
        }
    } else {
        deal(type, statuses[kit_prng_below(prng, 4)], messages[kit_prng_below(prng, 4)]);
    }
}

static void whatever_happens_a_link_ends_once_and_leaks_nothing(void **state)
{
    (void) state;
    struct kit_prng prng = {3};
    int connected = 0;
    for (int round = 0; round < 5000; round++) {
        stage_reset();
        assert_true(stage_open());
        if (round % 4) {
            stage_connect();
        } else {
            deal(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
        }
        for (uint64_t steps = kit_prng_below(&prng, 12); steps > 0; steps--) {
            deal_at_random(&prng);
        }
        while (stage_skip_ahead()) {
        }
        int endings = stage.failures + stage.refusals + stage.closings;
        assert_true(endings <= 1 && stage.readies <= 1 && endings + stage.readies >= 1);
        connected += stage.link.active && stage.readies;
        stage_close();
    }
    assert_true(connected > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_asker_binds_its_source_and_takes_the_agreed_depths),
        cmocka_unit_test(on_iwarp_the_driver_moves_the_qp),
        cmocka_unit_test(address_and_route_errors_are_retried_and_then_explained),
        cmocka_unit_test(a_lost_event_does_not_hang_the_asker),
        cmocka_unit_test(a_full_backlog_is_tried_again_and_a_refusal_is_not),
        cmocka_unit_test(a_connect_error_is_a_reject_only_by_parameter),
        cmocka_unit_test(a_strange_answer_or_address_fails_the_link),
        cmocka_unit_test(the_asked_side_accepts_with_the_smaller_depths),
        cmocka_unit_test(a_disconnect_waits_while_the_port_is_down),
        cmocka_unit_test(strangers_refusals_and_broken_qps_are_rejected),
        cmocka_unit_test(ranks_take_consecutive_ports_and_keep_them_when_the_address_moves),
        cmocka_unit_test(after_removal_of_the_device_links_fail_at_once),
        cmocka_unit_test(infiniband_uses_its_gid_or_else_its_ip_address),
        cmocka_unit_test(whatever_happens_a_link_ends_once_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
