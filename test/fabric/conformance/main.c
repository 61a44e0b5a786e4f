/* Shows how a device behaves where the verbs and rdmacm manual pages have something to say. */
#include "test/fabric/conformance/cases.h"

int main(int argc, char **argv)
{
    static const struct test_case *const tables[] = {
        object_cases, transfer_cases,   error_cases, datagram_cases,
        xrc_cases,    connection_cases, NULL,
    };
    return run_cases(argc, argv, tables);
}
