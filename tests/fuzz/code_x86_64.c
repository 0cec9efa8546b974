/* A function's machine code, with a sample at each of its bytes and registers taken from it. */
#include "fuzz.h"
#include "memory/timer.h"

#define START 0x1000

static bool fetch(void *code, u64 address, void *buffer, size_t size)
{
	return memcpy(buffer, (const u8 *)code + (address - START), size);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_FREE struct outline *outline =
		outline_create(&(struct function_code){ data, START, size });
	struct recipe_inputs inputs = {};

	memcpy(inputs.registers, data, MIN(size, sizeof(inputs.registers)));
	for (u64 offset = size - MIN(size, 32); offset < size; offset++) {
		AUTO_FREE struct paths *paths =
			paths_create(outline, START + offset, fetch, (void *)data);
		struct timer_access access;

		timer_judge(paths, &inputs, offset % 2 ? MEMORY_OP_LOAD : MEMORY_OP_STORE, &access);
	}
	return 0;
}
