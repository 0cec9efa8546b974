/* Tests that need no privileges. They run from the top of the tree. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"

#define TEST(name) static void name(void **state UNUSED)

/* Property tests are seeded, so that a failure can be repeated. */
static inline u64 random_below(u64 *seed, u64 limit)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return (*seed >> 24) % limit;
}

int base_tests(void);
int event_tests(void);
int field_tests(void);
int kernel_tests(void);
int memory_tests(void);
int merge_tests(void);
int query_tests(void);
int sideband_tests(void);
int site_tests(void);
int space_tests(void);
int tracker_tests(void);
int naming_tests(void);
int unwind_tests(void);
