#include "resolve/sites.h"

#include "base/match.h"
#include "model/spell.h"
#include "proc/blocks.h"

#define NO_SITE UINT64_MAX
/* An allocator with pools maps a block by itself only from about this size. */
#define LEAST_UNPOOLED (8 * MIB)

static const char *const entry_names[] = { "operator new*", "mmap", "mmap64", "__mmap*", NULL };
static const char *const library_files[] = { "libc.so*",   "libc-*.so", "ld-musl-*",   "ld-linux*",
					     "libstdc++*", "libc++*",	"lib*malloc*", NULL };
/* The allocators' own functions, their usual wrappers, and the containers of C++ and Rust. */
static const char *const library_names[] = {
	"*[mc]alloc",	  "*realloc",	   "*[mc]alloc_usable*", "*realloc_usable*",
	"*memalign",	  "aligned_alloc", "sysmalloc*",	 "_int_*",
	"je_*",		  "std::*",	   "__gnu_cxx::*",	 "alloc::*",
	"__rust_*alloc*", "__rdl_*",	   "runtime.*",		 NULL
};
static const char *const pooling_files[] = { "lib*malloc*", NULL };
static const char *const pooling_names[] = { "je_*", "runtime.*", "_PyObject_Arena*", NULL };

static bool is_in(const struct place *place, const char *const *files, const char *const *names)
{
	return is_like_any(place->dso ? basename(place->dso) : NULL, files) ||
	       is_like_any(place->sym, names);
}

void sites_deinit(struct sites *sites)
{
	pool_clear(&sites->names);
	free(sites->text.data);
}

u32 sites_count_entry_frames(const struct frame *stack, u32 depth)
{
	u32 count = 0;

	while (count + 1 < depth && is_like_any(stack[count].place->sym, entry_names))
		count++;
	return count;
}

/* A static allocator's inner functions may have any name, so this looks past the outermost known.
 */
static u32 count_library_frames(const struct frame *stack, u32 depth)
{
	u32 count = sites_count_entry_frames(stack, depth);

	for (u32 i = count; i < depth; i++) {
		const struct place *place = stack[i].place;

		if (i == count ? is_in(place, library_files, library_names) ||
					 is_like_any(place->sym, entry_names) :
				 place->sym && after_prefix(place->sym, "je_"))
			count = i + 1;
	}
	return count;
}

const char *sites_name(struct sites *sites, const struct frame *stack, u32 depth)
{
	u32 site = count_library_frames(stack, depth);

	if (site == depth || !stack[site].place->dso)
		return NULL;
	sites->text.length = 0;
	spell_function(&sites->text, stack[site].place);
	return buffer_text(&sites->text);
}

static bool is_pool(u64 size, const struct frame *stack, u32 depth)
{
	for (u32 i = count_library_frames(stack, depth) + 1; size < LEAST_UNPOOLED && i--;) {
		if (i < depth && is_in(stack[i].place, pooling_files, pooling_names))
			return true;
	}
	return false;
}

void sites_add(struct sites *sites, struct process *process, u64 start, u64 size,
	       const struct frame *stack, u32 depth)
{
	const char *name = is_pool(size, stack, depth) ? NULL : sites_name(sites, stack, depth);

	if (!process->sites.data)
		process->sites =
			(struct attachment){ .data = blocks_create(), .destroy = blocks_destroy };
	blocks_add(process->sites.data, start, size,
		   name ? pool_add_text(&sites->names, name) : NO_SITE);
}

void sites_remap(struct process *process, const struct change *change)
{
	if (process->sites.data)
		blocks_remap(process->sites.data, change);
}

const char *sites_find(const struct sites *sites, const struct process *process, u64 address)
{
	const struct block *block =
		process->sites.data ? ranges_first_ending_after(process->sites.data, address) :
				      NULL;

	if (!block || block->start > address || block->value == NO_SITE)
		return NULL;
	return pool_get(&sites->names, block->value);
}
