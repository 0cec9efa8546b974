/* An expression of --where, tried on a sample; and the same text as a time and as keys. */
#include "fuzz.h"
#include "model/grouping.h"
#include "model/range.h"
#include "model/where.h"

static void try_on_a_sample(const struct where *where)
{
	const struct event_label event = { .name = "x", .unit = UNIT_NS };
	const struct field item = { .type = FIELD_UNSIGNED, .number = UINT64_MAX };
	const struct field fields[] = {
		{ .name = "a", .type = FIELD_SIGNED, .number = -2 },
		{ .name = "b", .type = FIELD_HEX, .number = UINT64_MAX },
		{ .name = "c", .type = FIELD_ARRAY, .length = 1, .items = &item },
		field_of_text("d", "0x10"),
		field_of_text("e", NULL),
	};
	struct place place = { .sym = "f", .file = "f.c" };
	const struct sample sample = { .event = &event,
				       .comm = "db",
				       .leaf.place = &place,
				       .has_datum = true,
				       .datum = { .address = 1, .variable = "v" },
				       .memory.source = MEMORY_SOURCE_PEBS,
				       .has_fields = true,
				       .field_count = ARRAY_SIZE(fields),
				       .fields = fields };
	struct where_scratch scratch = {};

	where_holds(where, &sample, &scratch);
	where_scratch_deinit(&scratch);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	struct where *where = NULL;
	struct time_range range = {};
	u64 from, to;

	if (!where_parse(&where, text))
		try_on_a_sample(where);
	where_destroy(where);
	if (moment_parse(text, &range.from))
		range_resolve(&range, 1798880000 * NS_PER_SEC, &from, &to);
	grouping_parse(&(struct grouping){}, text);
	return 0;
}
