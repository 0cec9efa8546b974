/* Saved samples, into a format and a grouping that the input's length picks. */
#include "format/folded_input.h"
#include "format/json_input.h"
#include "format/writer.h"
#include "fuzz.h"

static void read_bytes(const u8 *data, size_t size, struct catalog *events, struct sink *sink)
{
	struct input input;

	if (!input_open(&input, file_holding(data, size), "input")) {
		if (!json_input_recognises(&input) && folded_input_recognises(&input))
			folded_input_read(&input, events, sink);
		else
			json_input_read(&input, events, sink);
	}
	input_close(&input);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct grouping by = {};
	size_t format_count = 1, key_count = 1;

	while (formats[format_count])
		format_count++;
	while (sample_keys[key_count].name)
		key_count++;
	if (size % 3)
		grouping_parse(&by, sample_keys[size / 8 % key_count].name);

	struct writer_options options = { .path = "/dev/null",
					  .format = formats[size % format_count],
					  .by = &by };
	struct catalog events = {};
	struct writer writer;

	options.is_diff = options.format->can_diff && size / 192 % 2;
	if (writer_open(&writer, &options))
		abort();
	for (int side = options.is_diff; side >= 0; side--) {
		writer_choose_side(&writer, side);
		read_bytes(data, side ? size / 2 : size, &events, &writer.sink);
	}
	writer_finish(&writer);
	writer_deinit(&writer);
	catalog_deinit(&events);
	return 0;
}
