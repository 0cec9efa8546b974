/* Finds a binary's separate debug information. Only with `downloads` does it ask a server. */
#pragma once

#include "proc/root.h"
#include "symbol/downloads.h"
#include "symbol/elf.h"

/* Where to look: the target's root first, then tgprof's. Either may be NULL. */
struct debug_search {
	const struct root *roots[2];
	const char *path;	     /* of the binary, in the first root */
	struct downloads *downloads; /* asked last; may be NULL */
	struct download **awaited;   /* set if the file is still on its way */
};

struct debug_file {
	Elf *elf; /* NULL if none was found */
	int fd;
	void *memory;	    /* what `elf` reads, for MiniDebugInfo */
	struct stat status; /* from before it was read */
};

/* By build id, then by .gnu_debuglink. A file from another build is passed over. */
struct debug_file debugfile_find(Elf *binary, const char *build_id,
				 const struct debug_search *search);

/* The file that dwz moved shared DWARF to, which `debug` names. */
struct debug_file debugfile_find_shared(Elf *debug, const struct debug_search *search);

/* The compressed symbol table in .gnu_debugdata. */
struct debug_file debugfile_unpack_mini(Elf *binary);

/* Closes the descriptor, and keeps what was read. */
void debugfile_release_fd(struct debug_file *file);
void debugfile_close(struct debug_file *file);
