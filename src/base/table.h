/* A hash table from 64-bit keys to non-NULL pointers. A zeroed table is empty. */
#pragma once

#include "base/util.h"

struct table_slot {
	u64 key;
	void *value;
};

struct table {
	struct table_slot *slots;
	size_t capacity, count;
};

static inline size_t table_home(const struct table *table, u64 key)
{
	return ((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32) & (table->capacity - 1);
}

static inline struct table_slot *table_probe(const struct table *table, u64 key)
{
	size_t index = table_home(table, key);

	while (table->slots[index].value && table->slots[index].key != key)
		index = (index + 1) & (table->capacity - 1);
	return &table->slots[index];
}

static inline void *table_get(const struct table *table, u64 key)
{
	return table->count ? table_probe(table, key)->value : NULL;
}

/* Both return the value that the key had, or NULL. */
void *table_put(struct table *table, u64 key, void *value);
void *table_remove(struct table *table, u64 key);

/* Removes the values for which `drop` returns true. It may free them. */
void table_prune(struct table *table, bool (*drop)(void *value, void *context), void *context);

/* Leaves the table empty. `destroy` may be NULL. */
void table_clear(struct table *table, void (*destroy)(void *value));

/* For making keys out of text. Callers that cannot bear a collision compare the text too. */
u64 hash_bytes(const void *bytes, size_t length, u64 seed);

#define table_for_each(slot, table)                                     \
	for (struct table_slot *slot = (table)->slots;                  \
	     slot && slot < (table)->slots + (table)->capacity; slot++) \
		if (slot->value)
