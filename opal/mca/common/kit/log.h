/* Diagnostics from the common code, handed to whatever the embedding program logs with. Each plugin
 * links its own copy, and so has its own hook. Without a hook nothing is printed. */
#ifndef KIT_LOG_H
#define KIT_LOG_H

enum kit_log_level {
    KIT_LOG_ERROR,
    KIT_LOG_WARNING,
    KIT_LOG_INFO,
    KIT_LOG_DEBUG
};

/* `line` has no newline. */
typedef void kit_log_fn(enum kit_log_level level, const char *line);

/* Lines up to `most_verbose` reach the hook. Call this before starting threads. */
void kit_log_set_hook(kit_log_fn *hook, enum kit_log_level most_verbose);

/* Leaves errno alone. */
void kit_log(enum kit_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
