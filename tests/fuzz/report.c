/* Saved samples, into a format and a grouping that the input's length picks. */
#include "format/reader.h"
#include "format/writer.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct format *const formats[] = { &json_format,  &text_format,   &perf_format,
							&table_format, &folded_format, &svg_format,
							&html_format,  &pprof_format };
	struct writer_options options = { "/dev/null",
					  formats[size % ARRAY_SIZE(formats)],
					  { { size / 8 % KEY_KINDS }, size / 96 % 2 } };
	struct decoder decoder = {};
	struct writer writer;

	options.is_diff = options.format->can_diff && size / 192 % 2;
	if (writer_open(&writer, &options))
		abort();
	for (int side = options.is_diff; side >= 0; side--) {
		writer_choose_side(&writer, side);
		reader_read(&decoder, file_holding(data, side ? size / 2 : size), "input",
			    &writer.sink);
	}
	writer_finish(&writer);
	writer_deinit(&writer);
	decoder_deinit(&decoder);
	return 0;
}
