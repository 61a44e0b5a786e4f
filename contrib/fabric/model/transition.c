/* Which attributes each change of a QP's state needs and allows, after ibv_modify_qp(3). */
#include "contrib/fabric/model/qp.h"

struct rule {
    int required, optional;
};

enum {
    REQUESTER_BITS = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    RESPONDER_BITS = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    PATH_BITS = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RUNNING_BITS = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH |
                   IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER,
};

#define STEP(from, to) (IBV_QPS_##from * 8 + IBV_QPS_##to)

static bool datagram_rule(int step, struct rule *rule)
{
    switch (step) {
    case STEP(RESET, INIT):
        rule->required = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
        return true;
    case STEP(INIT, INIT):
        rule->optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
        return true;
    case STEP(INIT, RTR):
    case STEP(SQD, SQD):
        rule->optional = IBV_QP_PKEY_INDEX | IBV_QP_QKEY;
        return true;
    case STEP(RTR, RTS):
        *rule = (struct rule){IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY};
        return true;
    case STEP(RTS, RTS):
    case STEP(SQD, RTS):
    case STEP(SQE, RTS):
        rule->optional = IBV_QP_CUR_STATE | IBV_QP_QKEY;
        return true;
    default:
        return false;
    }
}

static bool connected_rule(int step, struct rule *rule)
{
    switch (step) {
    case STEP(RESET, INIT):
        rule->required = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        return true;
    case STEP(INIT, INIT):
        rule->optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        return true;
    case STEP(INIT, RTR):
        rule->required = PATH_BITS | RESPONDER_BITS;
        rule->optional = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX;
        return true;
    case STEP(RTR, RTS):
        *rule = (struct rule){REQUESTER_BITS | IBV_QP_SQ_PSN, RUNNING_BITS};
        return true;
    case STEP(RTS, RTS):
    case STEP(SQD, RTS):
        rule->optional = RUNNING_BITS;
        return true;
    case STEP(SQD, SQD):
        rule->optional = (RUNNING_BITS & ~IBV_QP_CUR_STATE) | REQUESTER_BITS | RESPONDER_BITS |
                         IBV_QP_PORT | IBV_QP_AV | IBV_QP_PKEY_INDEX;
        return true;
    default:
        return false;
    }
}

int transition_relevant_mask(enum ibv_qp_type type, int mask)
{
    if (type == IBV_QPT_XRC_SEND) {
        return mask & ~RESPONDER_BITS;
    }
    return type == IBV_QPT_XRC_RECV ? mask & ~(REQUESTER_BITS & ~IBV_QP_TIMEOUT) : mask;
}

bool transition_is_legal(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to,
                         int mask)
{
    struct rule rule = {0, 0};
    int step = (int) (from * 8 + to);
    if (step == STEP(RTS, SQD)) {
        rule.optional = IBV_QP_EN_SQD_ASYNC_NOTIFY;
    } else if (to == IBV_QPS_ERR) {
        if (from == IBV_QPS_RESET) {
            return false;
        }
    } else if (to != IBV_QPS_RESET &&
               !(type == IBV_QPT_UD ? datagram_rule(step, &rule) : connected_rule(step, &rule))) {
        return false;
    }
    int required = transition_relevant_mask(type, rule.required);
    return (mask & required) == required && !(mask & ~(required | rule.optional | IBV_QP_STATE));
}
