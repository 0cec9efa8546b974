/* A binary's USDT notes, and the checks of where they point. */
#include "probe/notes.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(data, size);
	const struct binary binary = { .image = image_from_memory(data, size, "input"), .fd = fd };
	struct notes notes = {};
	u64 offset, semaphore;

	if (binary.image->elf && !notes_read(&notes, fd, "input")) {
		for (struct usdt_probe probe = {}; notes_next_probe(&notes, &probe);) {
			for (u32 i = 0; i < usdt_probe_argument_count(probe); i++)
				usdt_probe_argument_size(probe, i);
			if (!note_locate(probe.first, &binary, &offset, &semaphore) &&
			    offset >= size)
				abort();
		}
	}
	notes_deinit(&notes);
	image_destroy(binary.image);
	return 0;
}
