#ifndef CONFORMANCE_CASES_H
#define CONFORMANCE_CASES_H

#include "test/fabric/conformance/rig.h"

extern const struct test_case object_cases[], transfer_cases[], error_cases[], datagram_cases[],
    xrc_cases[], connection_cases[];

#endif
