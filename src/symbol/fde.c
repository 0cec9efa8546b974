#include "symbol/fde.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"

#define USUAL_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

/* libdw lists the entries but leaves their addresses encoded. Linkers all use one encoding. */
static bool has_usual_encoding(const Dwarf_CIE *cie)
{
	const char *letter = strchr(cie->augmentation, 'R');

	/* R's byte is the last of the data: the letters that may follow it have none. */
	return letter && !strpbrk(letter, "LP") && cie->augmentation_data_size &&
	       cie->augmentation_data[cie->augmentation_data_size - 1] == USUAL_ENCODING;
}

void fde_add_functions(Elf *elf, struct spans *functions)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf, ".eh_frame", &header);
	const u8 *identity = (const u8 *)elf_getident(elf, NULL);
	struct table usable_cies = {};
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off at = 0, next;
	     data && !dwarf_next_cfi(identity, data, true, at, &next, &entry) && next > at;
	     at = next) {
		s32 bounds[2];

		if (dwarf_cfi_cie_p(&entry)) {
			if (has_usual_encoding(&entry.cie))
				table_put(&usable_cies, at, data);
		} else if (table_get(&usable_cies, entry.fde.CIE_pointer) &&
			   entry.fde.end - entry.fde.start >= (long)sizeof(bounds)) {
			u64 here = header.sh_addr + (entry.fde.start - (const u8 *)data->d_buf);

			memcpy(bounds, entry.fde.start, sizeof(bounds));
			array_push(&functions->all,
				   (struct span){ .start = here + bounds[0], .size = bounds[1] });
		}
	}
	table_clear(&usable_cies, NULL);
	spans_sort(functions);
}
