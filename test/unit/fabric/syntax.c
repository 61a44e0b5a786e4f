/* The syntax of verbena-fabric's targets, settings and failing calls. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "contrib/fabric/launcher/parse.h"
#include "contrib/fabric/model/fault.h"

static struct cluster shape;
struct cluster *cluster = &shape;
int self_host;

static void targets(void **state)
{
    static const char *const wrong[] = {"",       "node",    "node0",       "node13",
                                        "node1:", "node1:3", "node1/soft2", "node1:1/soft0",
                                        "node-1", "host1",   "node1 "};
    struct target target;
    (void) state;
    assert_null(parse_target("Node12/soft1:2", &target));
    assert_memory_equal(&target, (&(struct target){11, 1, 2}), sizeof(target));
    assert_null(parse_target("all:1", &target));
    assert_memory_equal(&target, (&(struct target){EVERY, EVERY, 1}), sizeof(target));
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        assert_non_null(parse_target(wrong[i], &target));
    }
}

static void settings(void **state)
{
    static const struct {
        const char *input;
        int64_t value;
    } right[] = {{"max_qp=010", 10},       {"max_registered=8M@node2", 8 << 20},
                 {"pkey1=0x8005", 0x8005}, {"loss=0.1", 1000},
                 {"LOSS=100%", 1000000},   {"mtu=1k@all:2", 1024}};
    static const char *const wrong[] = {
        "max_qp",    "max_qp=",          "max_qp=-1",
        "max_qp=1x", "max_qp=1@node1:1", "max_registered=99999999999999999999G",
        "loss=101",  "loss=nan",         "loss=5%%",
        "mtu=1000",  "colour=1",         "=1"};
    struct change change;
    (void) state;
    for (size_t i = 0; i < LENGTH(right); i++) {
        assert_null(parse_change(right[i].input, &change));
        assert_int_equal(change.value, right[i].value);
    }
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        assert_non_null(parse_change(wrong[i], &change));
    }
}

static void failing_calls(void **state)
{
    static const char *const wrong[] = {"ibv_nothing", "any:0", "any:1+1", "any:1:EWHAT",
                                        "any@node1:1", "any:",  ""};
    struct target target;
    struct fault *fault = &shape.hosts[0].faults[0];
    (void) state;
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        assert_non_null(parse_fault(wrong[i], fault, &target));
    }
    assert_null(parse_fault("any:2+:none@node1", fault, &target));
    shape.hosts[0].fault_count = 1;
    assert_int_equal(fault_for("ibv_alloc_pd"), 0);
    assert_int_equal(fault_for("ibv_poll_cq"), 0);
    assert_int_equal(fault_for("rdma_listen"), ERRNO_UNTOUCHED);
    assert_int_equal(fault_for("ibv_reg_mr"), ERRNO_UNTOUCHED);
    assert_string_equal(fault->hit, "rdma_listen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(targets), cmocka_unit_test(settings),
                                       cmocka_unit_test(failing_calls)};
    shape.host_count = 12;
    shape.devices_per_host = shape.port_count = 2;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
