/* XRC links, set up over UD, that share one send QP for each remote node. */
#ifndef CPC_XOOB_H
#define CPC_XOOB_H

#include "opal/mca/cpc/common/exchange.h"

extern const struct cpc_protocol xoob_protocol;

#endif
