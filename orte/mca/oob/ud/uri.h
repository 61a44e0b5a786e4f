/*
 * Contact URIs: the version and the daemon's token, then for each port its QP number and its
 * address as hca/address.h encodes it.
 *
 *   ud://v1.9f3c0a51d2e47b68,000048.01050003fe800000000000000002c90300a1b2c1
 *
 * Numbers are hexadecimal and of fixed width. A URI crosses a remote shell's command line with
 * little quoting, so it holds nothing that a shell would look at.
 */
#ifndef OOB_UD_URI_H
#define OOB_UD_URI_H

#include "opal/mca/common/hca/address.h"
#include "opal/mca/common/rdgram/rdgram.h"

#define UD_URI_SCHEME "ud://"
#define UD_PORTS_MAX  16

struct ud_contact {
    uint64_t token;
    int port_count; /* at least 1 */
    struct rdgram_address ports[UD_PORTS_MAX];
};

/* The caller frees the result. NULL means out of memory. */
char *ud_uri_format(const struct ud_contact *contact);

/* Returns 0; -ENOENT if the URI is another transport's; or -EINVAL. */
int ud_uri_parse(const char *uri, struct ud_contact *contact);

#endif
