#include "base/table.h"

#include "base/alloc.h"

static void resize(struct table *table, size_t capacity)
{
	struct table old = *table;

	table->slots = xcalloc(capacity, sizeof(*table->slots));
	table->capacity = capacity;
	table_for_each(slot, &old)
		*table_probe(table, slot->key) = *slot;
	free(old.slots);
}

void *table_put(struct table *table, u64 key, void *value)
{
	if (table->count * 2 >= table->capacity)
		resize(table, table->capacity ? table->capacity * 2 : 16);

	struct table_slot *slot = table_probe(table, key);
	void *previous = slot->value;

	*slot = (struct table_slot){ key, value };
	table->count += !previous;
	return previous;
}

void *table_remove(struct table *table, u64 key)
{
	void *value = table_get(table, key);

	if (!value)
		return NULL;

	size_t mask = table->capacity - 1, hole = table_probe(table, key) - table->slots;

	/* Pull later entries back, so that no probe sequence is left with a hole in it. */
	for (size_t next = (hole + 1) & mask; table->slots[next].value; next = (next + 1) & mask) {
		size_t home = table_home(table, table->slots[next].key);

		if (((next - home) & mask) >= ((next - hole) & mask)) {
			table->slots[hole] = table->slots[next];
			hole = next;
		}
	}
	table->slots[hole].value = NULL;
	table->count--;
	return value;
}

void table_prune(struct table *table, bool (*drop)(void *value, void *context), void *context)
{
	ARRAY(u64) dropped = {};

	table_for_each(slot, table) {
		if (drop(slot->value, context))
			array_push(&dropped, slot->key);
	}
	array_for_each(key, &dropped)
		table_remove(table, *key);
	free(dropped.items);
}

void table_clear(struct table *table, void (*destroy)(void *value))
{
	table_for_each(slot, table) {
		if (destroy)
			destroy(slot->value);
	}
	free(table->slots);
	*table = (struct table){};
}

static u64 mix(u64 hash, u64 word)
{
	__uint128_t product = (__uint128_t)(hash ^ word ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;

	return (u64)product ^ (u64)(product >> 64);
}

u64 hash_bytes(const void *bytes, size_t length, u64 seed)
{
	const char *next = bytes;
	u64 hash = mix(seed, length), word;

	for (; length >= sizeof(word); next += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; length--;)
		word = word << 8 | (u8)next[length];
	return mix(hash, word);
}
