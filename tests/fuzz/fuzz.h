/* libFuzzer targets, one for each parser of ours. `make fuzz` runs them. */
#pragma once

#include <sys/mman.h>

#include "base/alloc.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static inline int file_holding(const u8 *data, size_t size)
{
	int fd = memfd_create("input", 0);

	if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
	return fd;
}
