/* perf.data, in the file or the pipe format, as JSON. */
#include "format/writer.h"
#include "fuzz.h"
#include "perfdata/perfdata.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct writer_options options = { .path = "/dev/null", .format = &json_format };
	struct catalog events = {};
	struct writer writer;
	struct input input;

	if (writer_open(&writer, &options))
		abort();
	if (!input_open(&input, file_holding(data, size), "input"))
		perfdata_read(&input, &events, &writer.sink);
	input_close(&input);
	writer_finish(&writer);
	writer_deinit(&writer);
	catalog_deinit(&events);
	return 0;
}
