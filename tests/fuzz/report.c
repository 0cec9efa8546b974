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
	static const struct format *const formats[] = { &json_format,  &text_format,   &perf_format,
							&table_format, &folded_format, &svg_format,
							&html_format,  &pprof_format };
	struct writer_options options = { "/dev/null",
					  formats[size % ARRAY_SIZE(formats)],
					  { { size / 8 % KEY_KINDS }, size / 96 % 2 } };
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
