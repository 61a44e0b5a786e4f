#include "opal/mca/common/verbena/host/leave.h"

#include <sys/param.h>
#include <unistd.h>

#include "opal/mca/common/kit/clock.h"
#include "opal/mca/common/verbena/host/compat.h"
#include "opal/mca/common/verbena/host/help.h"
#include "opal/mca/common/verbena/host/params.h"
#include "opal/mca/common/verbena/host/strangers.h"

#define GOODBYE_SECONDS 2

/* The engine's watchdog ends a wait for a peer that cannot be reached. */
static void settle(struct verbena_engine *engine, bool own_job, uint64_t deadline)
{
    while (!verbena_settle(engine, own_job) && !help_failed() && kit_now_ns() < deadline) {
        usleep(200);
    }
}

static uint64_t after_seconds(int seconds)
{
    return kit_now_ns() + (uint64_t) seconds * 1000000000;
}

void leave_job(struct verbena_engine *engine)
{
    /* A rank enters the fence only when it has received all that it is going to. */
    bool own_job = !compat_job_has_fenced();
    int patience = MAX(params.recovery_timeout, GOODBYE_SECONDS);
    if (own_job) {
        strangers_meet(engine); /* an answer may be waiting */
    }

    /* Nothing may still be behind the goodbye on another connection, because it ends all recovery.
     */
    settle(engine, own_job, own_job ? KIT_NEVER : after_seconds(patience));
    if (own_job) {
        help_show(false); /* ends the job if a rank would otherwise wait for ever */
        strangers_meet(engine);
    }
    verbena_say_goodbye(engine, own_job);
    settle(engine, own_job, own_job ? KIT_NEVER : after_seconds(GOODBYE_SECONDS));
}
