/* What the cmocka programs of this folder share. */
#ifndef TEST_ACM_SUPPORT_H
#define TEST_ACM_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "test/unit/acm/subnet.h"

#define TEST(name)      static void name(__attribute__((unused)) void **state)
#define ON_SUBNET(name) cmocka_unit_test_setup_teardown(name, subnet_set_up, subnet_tear_down)

/* One try with the default timeout and a subnet timeout of 18. */
#define TRY_TIME (SECONDS(2) + 1073741)

#define NODE(number) (subnet.nodes[number])

#endif
