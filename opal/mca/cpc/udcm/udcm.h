/* RC connections by a request and a response over UD. The first message on the QP confirms them. */
#ifndef CPC_UDCM_H
#define CPC_UDCM_H

#include "opal/mca/cpc/common/exchange.h"

extern const struct cpc_protocol udcm_protocol;

#endif
