/*
 * Call frame information: the unwind table in .eh_frame or .debug_frame. libdw lists its entries,
 * but does not get to run them, as five bad bytes can have it fill gigabytes.
 */
#pragma once

#include "base/table.h"
#include "symbol/bytes.h"
#include "symbol/elf.h"

/* Zeroed, it is a table with no entries. It is indexed on first use. */
struct cfi {
	Elf_Data *data;
	const u8 *identity; /* of the ELF file */
	u64 address;	    /* that `data` is loaded at */
	bool is_eh_frame;

	bool is_indexed;
	struct spans functions; /* each value is the offset of an FDE */
	struct table cies;	/* by offset */
	u64 debt;		/* bytes of instructions that were run beyond the allowance */
};

/* Both read the table at once. It lasts as long as `elf`, which may be NULL. */
void cfi_load_eh_frame(struct cfi *cfi, Elf *elf);
void cfi_load_debug_frame(struct cfi *cfi, Elf *elf);
void cfi_deinit(struct cfi *cfi);

/* The bounds of the function at `address`, which are there even when its name is not; or NULL. */
const struct span *cfi_find_function(struct cfi *cfi, u64 address);

/* One function's instructions, with what its CIE says about them. */
struct cfi_program {
	struct bytes initial, own;
	u64 start, code_factor, data_factor, return_column;
	bool is_signal_frame;
};

/* Fails if there is none, or if the table has lately cost far more than real ones do. */
bool cfi_find_program(struct cfi *cfi, u64 address, struct cfi_program *program);
