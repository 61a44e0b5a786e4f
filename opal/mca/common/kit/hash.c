#include "opal/mca/common/kit/hash.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/kit/random.h"

enum {
    FIRST_BUCKET_COUNT = 16
};

struct kit_hash_entry {
    struct kit_hash_entry *next;
    void *value;
    uint64_t hash;
    size_t key_size;
    unsigned char key[];
};

static uint64_t hash_of(const unsigned char *key, size_t size)
{
    uint64_t hash = size;
    uint64_t word;
    for (; size >= sizeof(word); key += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, key, sizeof(word));
        hash = kit_mix_u64(hash ^ word);
    }
    for (word = 0; size > 0; size--) {
        word = word << 8 | key[size - 1];
    }
    return kit_mix_u64(hash ^ word);
}

/* The link that points to the key's entry, or the null link at the end of its bucket. */
static struct kit_hash_entry **find(const struct kit_hash *table, const void *key, size_t size,
                                    uint64_t hash)
{
    struct kit_hash_entry **link = &table->buckets[hash & (table->bucket_count - 1)];
    for (; *link; link = &(*link)->next) {
        const struct kit_hash_entry *entry = *link;
        if (entry->hash == hash && entry->key_size == size && memcmp(entry->key, key, size) == 0) {
            break;
        }
    }
    return link;
}

/* Without memory the table keeps its size, and only gets slower. */
static void grow(struct kit_hash *table)
{
    size_t count = table->bucket_count ? 2 * table->bucket_count : FIRST_BUCKET_COUNT;
    struct kit_hash_entry **buckets = calloc(count, sizeof(*buckets));
    if (!buckets) {
        return;
    }
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct kit_hash_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = count;
}

void kit_hash_clear(struct kit_hash *table)
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct kit_hash_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    free(table->buckets);
    *table = (struct kit_hash){0};
}

int kit_hash_put(struct kit_hash *table, const void *key, size_t key_size, void *value)
{
    if (table->count >= table->bucket_count) {
        grow(table);
    }
    if (!table->buckets) {
        return -ENOMEM;
    }
    uint64_t hash = hash_of(key, key_size);
    struct kit_hash_entry **link = find(table, key, key_size, hash);
    if (!*link) {
        struct kit_hash_entry *entry = malloc(sizeof(*entry) + key_size);
        if (!entry) {
            return -ENOMEM;
        }
        *entry = (struct kit_hash_entry){.hash = hash, .key_size = key_size};
        memcpy(entry->key, key, key_size);
        *link = entry;
        table->count++;
    }
    (*link)->value = value;
    return 0;
}

void *kit_hash_get(const struct kit_hash *table, const void *key, size_t key_size)
{
    if (table->count == 0) {
        return NULL;
    }
    const struct kit_hash_entry *entry = *find(table, key, key_size, hash_of(key, key_size));
    return entry ? entry->value : NULL;
}

void *kit_hash_remove(struct kit_hash *table, const void *key, size_t key_size)
{
    if (table->count == 0) {
        return NULL;
    }
    struct kit_hash_entry **link = find(table, key, key_size, hash_of(key, key_size));
    struct kit_hash_entry *entry = *link;
    if (!entry) {
        return NULL;
    }
    void *value = entry->value;
    *link = entry->next;
    table->count--;
    free(entry);
    return value;
}

void *kit_hash_next(const struct kit_hash *table, struct kit_hash_cursor *cursor)
{
    while (!cursor->next && cursor->bucket < table->bucket_count) {
        cursor->next = table->buckets[cursor->bucket++];
    }
    const struct kit_hash_entry *entry = cursor->next;
    if (!entry) {
        return NULL;
    }
    cursor->next = entry->next;
    return entry->value;
}
