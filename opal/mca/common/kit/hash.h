/* A growing hash table from byte strings to pointers. Keys are copied and compared byte by byte, so
 * a struct used as a key must have no unset padding. A zeroed table is empty. It takes no lock. */
#ifndef KIT_HASH_H
#define KIT_HASH_H

#include <stddef.h>

struct kit_hash_entry;

struct kit_hash {
    struct kit_hash_entry **buckets;
    size_t bucket_count;
    size_t count;
};

/* Start from {0}. */
struct kit_hash_cursor {
    size_t bucket;
    struct kit_hash_entry *next;
};

/* Frees the table's own memory, not the values, and leaves it empty. */
void kit_hash_clear(struct kit_hash *table);

/* Adds a key or replaces its value, which must not be NULL. Returns 0 or -ENOMEM. */
int kit_hash_put(struct kit_hash *table, const void *key, size_t key_size, void *value);

/* Both return the key's value, or NULL. */
void *kit_hash_get(const struct kit_hash *table, const void *key, size_t key_size);
void *kit_hash_remove(struct kit_hash *table, const void *key, size_t key_size);

/* The next value, in no particular order, or NULL at the end. Between calls, the only change
 * allowed is to remove the entry just returned. */
void *kit_hash_next(const struct kit_hash *table, struct kit_hash_cursor *cursor);

#endif
