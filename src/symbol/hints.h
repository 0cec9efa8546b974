/* Notices why names are missing, and says once what would bring them back. */
#pragma once

#include "symbol/code.h"

struct unnamed_file {
	char *path;
	u64 samples;
};

/* Zeroed, it is empty. */
struct hints {
	u64 samples, runtime_samples, next_runtime_check;
	struct table unnamed_by_path;
	u32 runtimes_seen, runtimes_with_map; /* masks */
};

/* Call it with each sample's innermost user frame. */
void hints_observe(struct hints *hints, struct code_reader *reader, const struct site *leaf);
void hints_print(const struct hints *hints, const struct code_index *index);
void hints_deinit(struct hints *hints);
