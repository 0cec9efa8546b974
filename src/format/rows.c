#include "format/rows.h"

static size_t key_size(const struct rows *rows)
{
	return offsetof(struct row_key, groups) + rows->width * sizeof(struct group);
}

static const char *key_of(const struct rows *rows, u32 row)
{
	return rows->keys.data + row * key_size(rows);
}

/* Returns the key's slot, or the free one where it belongs. */
static u32 *probe(const struct rows *rows, const void *key)
{
	size_t size = key_size(rows), mask = rows->slot_count - 1;
	size_t at = hash_bytes(key, size, 0) & mask;

	while (rows->slots[at] && memcmp(key_of(rows, rows->slots[at] - 1), key, size) != 0)
		at = (at + 1) & mask;
	return &rows->slots[at];
}

static void grow_slots(struct rows *rows)
{
	rows_trim(rows);
	rows->slot_count = 64;
	while (rows->slot_count < 2 * (size_t)rows->count)
		rows->slot_count *= 2;
	rows->slots = xcalloc(rows->slot_count, sizeof(*rows->slots));
	for (u32 row = 0; row < rows->count; row++)
		*probe(rows, key_of(rows, row)) = row + 1;
}

u32 rows_add(struct rows *rows, const struct row_key *key)
{
	if (rows->count >= rows->slot_count / 4 * 3)
		grow_slots(rows);

	u32 *slot = probe(rows, key);

	if (!*slot) {
		buffer_add(&rows->keys, key, key_size(rows));
		*slot = ++rows->count;
	}
	return *slot - 1;
}

u32 rows_event(const struct rows *rows, u32 row)
{
	u32 event;

	memcpy(&event, key_of(rows, row), sizeof(event));
	return event;
}

u32 rows_state(const struct rows *rows, u32 row)
{
	u32 state;

	memcpy(&state, key_of(rows, row) + offsetof(struct row_key, state), sizeof(state));
	return state;
}

struct group rows_group(const struct rows *rows, u32 row, size_t column)
{
	const char *groups = key_of(rows, row) + offsetof(struct row_key, groups);
	struct group group;

	memcpy(&group, groups + column * sizeof(group), sizeof(group));
	return group;
}

u32 *rows_sorted(struct rows *rows, int (*compare)(const void *, const void *, void *),
		 void *context)
{
	rows_trim(rows);

	u32 *order = xcalloc(rows->count + 1, sizeof(*order));

	for (u32 row = 0; row < rows->count; row++)
		order[row] = row;
	qsort_r(order, rows->count, sizeof(*order), compare, context);
	return order;
}

void rows_trim(struct rows *rows)
{
	free(rows->slots);
	rows->slots = NULL;
	rows->slot_count = 0;
}

void rows_deinit(struct rows *rows)
{
	rows_trim(rows);
	free(rows->keys.data);
}
