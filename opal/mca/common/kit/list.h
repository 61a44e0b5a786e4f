/* An intrusive, circular, doubly linked list. A head and a node have the same type; a node that is
 * in no list is linked to itself, so kit_list_empty(node) tells whether it is free. */
#ifndef KIT_LIST_H
#define KIT_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct kit_list {
    struct kit_list *next;
    struct kit_list *prev;
};

#define KIT_LIST_INITIALIZER(head)                                                                 \
    {                                                                                              \
        &(head), &(head)                                                                           \
    }

#define kit_container_of(pointer, type, member)                                                    \
    ((type *) (void *) ((char *) (pointer) -offsetof(type, member)))

/* Both declare `node`, a struct kit_list pointer. The safe form lets the body remove that node. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot be put in parentheses */
#define kit_list_for_each(node, head)                                                              \
    for (struct kit_list *node = (head)->next; node != (head); node = node->next)
#define kit_list_for_each_safe(node, head)                                                         \
    for (struct kit_list *node = (head)->next, *node##_next = node->next; node != (head);          \
         node = node##_next, node##_next = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void kit_list_init(struct kit_list *list)
{
    list->next = list;
    list->prev = list;
}

static inline bool kit_list_empty(const struct kit_list *list)
{
    return list->next == list;
}

static inline void kit_list_push_front(struct kit_list *list, struct kit_list *node)
{
    node->next = list->next;
    node->prev = list;
    list->next->prev = node;
    list->next = node;
}

static inline void kit_list_push_back(struct kit_list *list, struct kit_list *node)
{
    kit_list_push_front(list->prev, node);
}

/* Harmless on a node that is in no list. */
static inline void kit_list_remove(struct kit_list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    kit_list_init(node);
}

/* NULL if the list is empty. */
static inline struct kit_list *kit_list_pop_front(struct kit_list *list)
{
    struct kit_list *node = list->next;
    if (node == list) {
        return NULL;
    }
    list->next = node->next;
    node->next->prev = list;
    kit_list_init(node);
    return node;
}

#endif
