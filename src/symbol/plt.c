#include "symbol/plt.h"

#include "base/table.h"

#define USUAL_STUB_SIZE 16

/* Returns the GOT slot that a stub jumps through, or 0. Linkers lay stubs out in many ways. */
static u64 slot_of_stub(const u8 *code, size_t size, u64 address)
{
#ifdef __x86_64__
	/* jmp *DISPLACEMENT(%rip) */
	for (size_t at = 0; at + 6 <= size; at++) {
		s32 displacement;

		memcpy(&displacement, code + at + 2, sizeof(displacement));
		if (code[at] == 0xff && code[at + 1] == 0x25)
			return address + at + 6 + displacement;
	}
#else
	/* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
	for (size_t at = 0; at + 8 <= size; at += 4) {
		u32 words[2];

		memcpy(words, code + at, sizeof(words));

		s64 pages = (s32)((words[0] >> 5 << 2 | (words[0] >> 29 & 3)) << 11) >> 11;

		if ((words[0] & 0x9f00001f) == 0x90000010 && (words[1] & 0xffc003ff) == 0xf9400211)
			return ((address + at) & ~(u64)0xfff) + pages * 4096 +
			       (words[1] >> 10 & 0xfff) * sizeof(u64);
	}
#endif
	return 0;
}

/* A relocation with no symbol is an IFUNC's within this file, and its addend is the resolver. */
static const char *target_of(Elf *elf, const GElf_Shdr *relocations, const GElf_Rela *relocation,
			     const struct spans *functions)
{
	Elf_Scn *section = elf_getscn(elf, relocations->sh_link);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!GELF_R_SYM(relocation->r_info)) {
		const struct span *resolver = spans_find_start(functions, relocation->r_addend);

		return resolver && elf_span_is_resolver(resolver) ? resolver->name : NULL;
	}
	if (!section || !gelf_getshdr(section, &header) ||
	    !gelf_getsym(elf_getdata(section, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

/* It reads the section in any case, as symbol/words.c needs it once the file is closed. */
static void name_stubs(Elf *elf, const char *section, struct table *by_slot,
		       const struct spans *functions)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf, section, &header);
	GElf_Rela relocation;

	for (int i = 0; data && by_slot->count && gelf_getrela(data, i, &relocation); i++) {
		struct span *stub = table_remove(by_slot, relocation.r_offset);

		if (stub)
			stub->name = target_of(elf, &header, &relocation, functions);
	}
}

static void add_section(Elf *elf, const char *section, struct spans *stubs)
{
	GElf_Shdr header;
	const Elf_Data *code = elf_section_data(elf, section, &header);
	size_t size = code && header.sh_entsize == 8 ? 8 : USUAL_STUB_SIZE;

	for (size_t at = 0; code && range_fits(at, size, code->d_size); at += size) {
		u64 slot = slot_of_stub((const u8 *)code->d_buf + at, size, header.sh_addr + at);

		array_push(
			&stubs->all,
			(struct span){ .start = header.sh_addr + at, .size = size, .value = slot });
	}
}

void plt_add_stubs(Elf *elf, const struct spans *functions, struct spans *stubs)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	struct table by_slot = {};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		add_section(elf, sections[i], stubs);
	array_for_each(stub, &stubs->all) {
		if (stub->value)
			table_put(&by_slot, stub->value, stub);
		stub->name = NULL;
	}
	name_stubs(elf, ".rela.plt", &by_slot, functions);
	name_stubs(elf, ".rela.dyn", &by_slot, functions);
	table_clear(&by_slot, NULL);
	spans_sort(stubs);
}
