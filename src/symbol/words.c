#include "symbol/words.h"

#ifdef __x86_64__
#define RELOCATION_RELATIVE R_X86_64_RELATIVE
#define RELOCATION_COPY R_X86_64_COPY
#else
#define RELOCATION_RELATIVE R_AARCH64_RELATIVE
#define RELOCATION_COPY R_AARCH64_COPY
#endif

void words_deinit(struct words *words)
{
	free(words->relocations.all.items);
}

/* Packed relocations (RELR) need no index, as their addends are in place. */
static void index_relocations(struct words *words)
{
	static const char *const sections[] = { ".rela.dyn", ".rela.plt" };
	Elf *elf = words->module->image->elf;
	GElf_Rela relocation;
	GElf_Shdr header;

	words->is_indexed = true;
	words->symbols = elf_section_data(elf, ".dynsym", &header);
	words->names = words->symbols ? header.sh_link : 0;
	for (u32 table = 0; table < ARRAY_SIZE(sections); table++) {
		Elf_Data *data = elf_section_data(elf, sections[table], &header);

		words->tables[table] = data;
		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
			array_push(&words->relocations.all,
				   (struct span){ .start = relocation.r_offset,
						  .rank = table,
						  .value = i });
	}
	spans_sort(&words->relocations);
	words->module->late_bytes += words->relocations.all.capacity * sizeof(struct span);
}

static void relocate(const struct words *words, const struct span *entry, struct word *word)
{
	GElf_Rela relocation = {};
	GElf_Sym symbol;

	gelf_getrela(words->tables[entry->rank], (int)entry->value, &relocation);
	*word = (struct word){ .value = relocation.r_addend, .is_relocated = true };
	if (GELF_R_TYPE(relocation.r_info) == RELOCATION_RELATIVE)
		return;
	/* Such as a thread-local's offset, or an IFUNC's choice: not known before it is loaded. */
	word->is_imported = true;
	if (!GELF_R_SYM(relocation.r_info) ||
	    !gelf_getsym(words->symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
		return;
	word->symbol = elf_strptr(words->module->image->elf, words->names, symbol.st_name);
	word->is_copied = GELF_R_TYPE(relocation.r_info) == RELOCATION_COPY;
	word->is_imported = symbol.st_shndx == SHN_UNDEF || word->is_copied;
	if (!word->is_imported)
		word->value += symbol.st_value;
}

/* Returns the bytes from `address` to the end of its block, or NULL. */
static const u8 *bytes_at(struct words *words, u64 address, size_t *size)
{
	struct word_block *block = &words->blocks[address / BLOCK_BYTES % CACHED_BLOCKS];

	if (address - block->start >= block->size) {
		const GElf_Phdr *segment = image_segment_at(words->module->image, address);

		if (!segment || address < segment->p_vaddr ||
		    address - segment->p_vaddr >= segment->p_filesz)
			return NULL;
		block->start = MAX(address - address % BLOCK_BYTES, segment->p_vaddr);
		block->size = MIN(BLOCK_BYTES - block->start % BLOCK_BYTES,
				  segment->p_filesz - (block->start - segment->p_vaddr));
		if (!module_read(words->module, block->start, block->bytes, block->size)) {
			block->size = 0;
			return NULL;
		}
	}
	*size = block->size - (address - block->start);
	return block->bytes + (address - block->start);
}

bool words_read(struct words *words, u64 address, struct word *word)
{
	if (address % WORD_BYTES)
		return false;
	if (!words->is_indexed)
		index_relocations(words);

	const struct span *entry = spans_find_start(&words->relocations, address);

	if (entry) {
		relocate(words, entry, word);
		return true;
	}

	size_t size;
	const u8 *bytes = bytes_at(words, address, &size);

	if (!bytes || size < WORD_BYTES)
		return false;
	*word = (struct word){};
	memcpy(&word->value, bytes, WORD_BYTES);
	return true;
}

bool words_read_text(struct words *words, u64 address, char *text, size_t size)
{
	for (size_t at = 0, count; at < size; at += count) {
		const u8 *bytes = bytes_at(words, address + at, &count);

		if (!bytes)
			return false;
		count = MIN(count, size - at);
		memcpy(text + at, bytes, count);
		if (memchr(bytes, '\0', count))
			return true;
	}
	return false;
}
