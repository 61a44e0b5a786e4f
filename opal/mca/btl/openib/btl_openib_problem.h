/* Messages to the user. Any thread may post one; an application thread shows it. */
#ifndef BTL_OPENIB_PROBLEM_H
#define BTL_OPENIB_PROBLEM_H

#include "opal/mca/btl/openib/btl_openib.h"

/* What fills a topic's places after the first, which is always "rank R on HOST". */
#define OPENIB_FACTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A warning is shown once for the job, and a notice at most once a minute. */
void openib_warn(const char *topic, const char *const facts[]);
void openib_notice(const char *topic, const char *const facts[]);

/* Ends the job. Only the first failure is shown. */
void openib_fail(const char *topic, const char *const facts[]);
bool openib_failed(void);

/* Fails for want of what a verb or malloc would not give, with the limits that may be why. */
void openib_fail_resources(const char *cause);

/* The locked-memory limit in words, in a buffer that the next call overwrites. */
const char *openib_memlock_text(void);

/* These run outside the gate. A failure waits until the PML has registered its handler. */
void openib_problems_show(void);
void openib_problems_show_warnings(void);
int openib_register_error(mca_btl_base_module_t *module, mca_btl_base_module_error_cb_fn_t handler);

/* To stderr in one write, which fprintf does not promise, so that ranks' lines stay whole. */
void openib_print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Forgets what was never shown. */
void openib_problems_clear(void);

#endif
