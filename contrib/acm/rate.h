/* InfiniBand's codes for link rates. */
#ifndef ACM_RATE_H
#define ACM_RATE_H

#include <infiniband/verbs.h>

/* For `min_rate`: only the rates that the stock provider knows, so that one options file puts both
 * in one group. 2 stands for 2.5. IBV_RATE_MAX if there is none. */
enum ibv_rate rate_of_option(unsigned gbps);

/* For the codes in struct ibv_port_attr. IBV_RATE_MAX if either is unknown. */
enum ibv_rate rate_of_link(unsigned active_width, unsigned active_speed);

#endif
