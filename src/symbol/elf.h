/*
 * Reading ELF files that a target controls. They are read and never mapped, so their owner can
 * neither change them under the parser nor cause a SIGBUS by cutting them short.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "symbol/spans.h"

#define MAX_SECTION_BYTES ((u64)4 << 30)

/* Returns NULL unless `fd` is an executable or a library with sane sizes. The caller keeps `fd`. */
Elf *elf_open(int fd);

/*
 * libelf and libdw treat what they have no memory for as absent. Clear errno before using them, and
 * call this before it can change again. It speaks once.
 */
void elf_report_shortage(void);

/* Reads and inflates every debug section. Returns NULL if there are none, or `elf` is NULL. */
Dwarf *elf_open_dwarf(Elf *elf);

/* After this, only the sections that were already read can be used, and `fd` may be closed. */
void elf_release_fd(Elf *elf);

/* Returns NULL if the section is absent or has no bytes in this file. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);
Elf_Data *elf_section_data(Elf *elf, const char *name, GElf_Shdr *header);

bool elf_has_section(Elf *elf, const char *name);

/* The size of the sections that were read, for a file that has been released. */
size_t elf_bytes_read(Elf *elf);

/* Both return the build id in hex, to be freed, or NULL. */
char *elf_build_id(Elf *elf);
char *elf_format_build_id(const u8 *bytes, size_t length);

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_VARIABLE
};

/* Adds the symbols of .symtab and .dynsym. The names last as long as `elf`. */
void elf_add_symbols(Elf *elf, enum symbol_kind kind, struct spans *spans);

/* Whether a function's symbol is an IFUNC's, whose address is that of a resolver. */
bool elf_span_is_resolver(const struct span *span);

/* Whether it is a version that only old programs link to. */
bool elf_span_is_old_version(const struct span *span);

/* Whether its symbol leaves open that it is data. */
bool elf_span_is_untyped(const struct span *span);
