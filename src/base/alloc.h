/* Allocation that ends the program when memory runs out, and growable arrays. */
#pragma once

#include "base/util.h"

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xrealloc(void *memory, size_t size);
NEVER_NULL void *xclone(const void *memory, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1) char *xasprintf(const char *format, ...);

/* Returns `items` with room for `needed` items, growing geometrically. */
NEVER_NULL void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* A zeroed ARRAY is empty. Its owner frees `items`. */
#define ARRAY(type)                     \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

#define array_reserve(array, needed)                                               \
	((array)->items = array_grow((array)->items, &(array)->capacity, (needed), \
				     sizeof(*(array)->items)))

#define array_push(array, ...)                     \
	(array_reserve(array, (array)->count + 1), \
	 (void)((array)->items[(array)->count++] = __VA_ARGS__))

#define array_for_each(item, array)                          \
	for (typeof(*(array)->items) *item = (array)->items; \
	     item && item < (array)->items + (array)->count; item++)

#define array_sort(array, compare)                                                         \
	((array)->count ?                                                                  \
		 qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) : \
		 (void)0)
