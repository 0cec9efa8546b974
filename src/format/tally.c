#include "format/tally.h"

#define MAX_SEARCHED 8

static struct tally_entry *entry_at(const struct tallies *tallies, u32 number)
{
	return &tallies->entries.items[number - 1];
}

/* Returns the new entry's number. `previous` is 0 for a tally's first. */
static u32 insert_after(struct tallies *tallies, u32 previous, u32 label)
{
	u32 next = previous ? entry_at(tallies, previous)->next : 0;

	array_push(&tallies->entries, (struct tally_entry){ .label = label, .next = next });
	if (previous)
		entry_at(tallies, previous)->next = tallies->entries.count;
	return tallies->entries.count;
}

struct tally_entry *tally_entry(struct tallies *tallies, u32 *tally, u32 label)
{
	if (!*tally)
		*tally = insert_after(tallies, 0, label);

	u32 last = 0;

	for (u32 at = *tally, searched = 0; searched < MAX_SEARCHED; searched++) {
		if (!at)
			at = insert_after(tallies, last, label);
		if (entry_at(tallies, at)->label == label)
			return entry_at(tallies, at);
		last = at;
		at = entry_at(tallies, at)->next;
	}

	u64 key = (u64)*tally << 32 | label;
	uintptr_t found = (uintptr_t)table_get(&tallies->beyond_first, key);

	if (!found) {
		found = insert_after(tallies, last, label);
		table_put(&tallies->beyond_first, key, (void *)found);
	}
	return entry_at(tallies, found);
}

struct tally_list tally_list(const struct tallies *tallies, u32 tally)
{
	struct tally_list list = {};

	for (u32 at = tally; at; at = entry_at(tallies, at)->next)
		array_push(&list.all, *entry_at(tallies, at));
	return list;
}

void tallies_deinit(struct tallies *tallies)
{
	free(tallies->entries.items);
	table_clear(&tallies->beyond_first, NULL);
}
