/* Requests to ibacm, as librdmacm makes them. */
#ifndef TEST_ACM_QUESTION_H
#define TEST_ACM_QUESTION_H

#include <infiniband/acm.h>

/* A destination is a name, an IP address, "lid:N" or "gid:GID". Exits if one is malformed. */
struct acm_msg question_for(const char *source, const char *destination, uint32_t flags);

#endif
