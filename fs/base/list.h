/* list.h - a circular, doubly linked list whose links live inside its items.
 *
 * Heads and links both start with list_init(). A link on no list points to itself, so removing
 * it again is harmless. The caller does the locking.
 */
#pragma once

#include "fs/base/macros.h"

struct list {
	struct list *next, *prev;
};

/* Replaces list_init() for a static list. */
#define LIST_INITIALIZER(list)                                                                     \
	{                                                                                          \
		&(list), &(list)                                                                   \
	}

static inline void list_init(struct list *list)
{
	list->next = list->prev = list;
}

/* Whether a list has no items or, given a link, whether the link is on no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}

/* Puts the link last, taking it off the list that it was on. */
static inline void list_push(struct list *head, struct list *link)
{
	list_remove(link);
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

/* Takes the first link off the list; NULL if there is none. */
static inline struct list *list_pop(struct list *head)
{
	struct list *first = head->next;
	if (first == head)
		return NULL;
	head->next = first->next;
	head->next->prev = head;
	list_init(first);
	return first;
}

/* Moves all of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
	if (list_empty(from))
		return;
	from->next->prev = to->prev;
	from->prev->next = to;
	to->prev->next = from->next;
	to->prev = from->prev;
	list_init(from);
}

/* Iterates over the links. The loop's body may remove `link`, and no other. */
#define LIST_EACH(link, head)                                                                      \
	for (struct list * (link) = (head)->next, *after_##link = (link)->next; (link) != (head);  \
	     (link) = after_##link, after_##link = (link)->next)
