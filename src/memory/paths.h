/* Finds the ways by which a function can reach an address, and makes a recipe for each. */
#pragma once

#include "memory/recipe.h"

#define MAX_PATHS 12

/* Where a function's instructions start, and where its jumps go. One block, to be freed. */
struct outline;

typedef bool code_fetcher(void *context, u64 address, void *buffer, size_t size);

struct function_code {
	const u8 *bytes;
	u64 start, size;	  /* within the ELF file */
	code_fetcher *read_table; /* reads elsewhere in the file; may be NULL */
	void *context;
};

/* One block, to be freed. The offsets are from its start. */
struct paths {
	u32 count; /* 0 if nothing can be said, as at a function's entry or after a call */
	bool is_in_string_move; /* path 0 is a `rep` instruction under way, if rcx is not 0 */
	u32 lost_addresses;	/* for the caller to count */
	struct path {
		u64 access;   /* the address of the instruction that is to blame, or 0 */
		u32 recipe;   /* for the registers at the sampled address */
		u32 upcoming; /* for the registers just before `access` runs */
		u32 next_run; /* from the sampled address round to `access` again, or 0 */
	} all[MAX_PATHS];
};

struct outline *outline_create(const struct function_code *code);

/* `fetch` reads bytes of the function, of which only a few are needed. */
struct paths *paths_create(const struct outline *outline, u64 address, code_fetcher *fetch,
			   void *context);

static inline const struct recipe *paths_recipe(const struct paths *paths, u32 offset)
{
	return (const void *)((const char *)paths + offset);
}
