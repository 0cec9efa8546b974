/*
 * The words of a binary's data as the dynamic linker leaves them, worked out from the file alone,
 * so that they can be read after the process has gone. Addresses are those within the file.
 */
#pragma once

#include "symbol/module.h"

#define WORD_BYTES 8
#define CACHED_BLOCKS 4
#define BLOCK_BYTES 1024

struct word {
	u64 value;	    /* a number, or an address; only the addend if `is_imported` */
	const char *symbol; /* mangled; NULL unless the word's relocation names one */
	bool is_relocated;
	bool is_imported; /* the symbol is in another file */
	bool is_copied;	  /* the symbol's data is copied here from another file */
};

/* Set `module` in a zeroed struct. */
struct words {
	struct module *module;
	bool is_indexed;
	struct spans relocations;
	Elf_Data *tables[2], *symbols;
	size_t names;
	struct word_block {
		u64 start, size;
		u8 bytes[BLOCK_BYTES];
	} blocks[CACHED_BLOCKS];
};

void words_deinit(struct words *words);

/* Returns false if the file has no such word. */
bool words_read(struct words *words, u64 address, struct word *word);

/* Returns false unless the whole string fits. */
bool words_read_text(struct words *words, u64 address, char *text, size_t size);
