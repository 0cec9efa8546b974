#include "symbol/cfi.h"

#include <dwarf.h>

#define MAX_TABLE_BYTES (256 * MIB)
#define MAX_CIES 65536
#define MAX_AUGMENTATION 8
/*
 * Most functions have under 100 bytes of instructions. Each lookup may run this many, and what it
 * leaves unused pays for the few huge functions, so a good table never reaches the limit.
 */
#define ALLOWANCE_BYTES (4 * KIB)
#define MAX_DEBT_BYTES (64 * MIB)
#define ENCODING_FORMAT 0x0f

struct cie {
	struct cfi_program program; /* all but `own` and `start` */
	u8 address_encoding;
	bool has_augmentation_data;
};

static void load(struct cfi *cfi, Elf *elf, Elf_Data *data, u64 address, bool is_eh_frame)
{
	*cfi = (struct cfi){
		.data = data && data->d_buf ? data : NULL,
		.identity = (const u8 *)elf_getident(elf, NULL),
		.address = address,
		.is_eh_frame = is_eh_frame,
	};
}

/* Without section headers, .eh_frame_hdr says where the table starts, and its segment ends it. */
static void load_by_segments(struct cfi *cfi, Elf *elf)
{
	struct {
		u8 version, encoding, others[2];
		s32 distance;
	} header = {};
	GElf_Phdr segment;
	u64 address = 0;

	for (int i = 0; !address && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_GNU_EH_FRAME)
			continue;

		const Elf_Data *data = elf_getdata_rawchunk(elf, (s64)segment.p_offset,
							    sizeof(header), ELF_T_BYTE);

		if (data)
			memcpy(&header, data->d_buf, sizeof(header));
		if (header.encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
			return;
		address = segment.p_vaddr + offsetof(typeof(header), distance) + header.distance;
	}
	for (int i = 0; address && gelf_getphdr(elf, i, &segment); i++) {
		u64 skipped = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz)
			continue;

		size_t size = MIN(segment.p_filesz - skipped, MAX_TABLE_BYTES);

		load(cfi, elf,
		     elf_getdata_rawchunk(elf, (s64)(segment.p_offset + skipped), size, ELF_T_BYTE),
		     address, true);
		return;
	}
}

void cfi_load_eh_frame(struct cfi *cfi, Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".eh_frame", &header);

	if (section && header.sh_size <= MAX_TABLE_BYTES)
		load(cfi, elf, elf_rawdata(section, NULL), header.sh_addr, true);
	else if (elf && !section)
		load_by_segments(cfi, elf);
}

void cfi_load_debug_frame(struct cfi *cfi, Elf *elf)
{
	GElf_Shdr header;
	GElf_Chdr compression;
	Elf_Scn *section = elf_find_section(elf, ".debug_frame", &header);

	if (!section || header.sh_size > MAX_TABLE_BYTES)
		return;
	if (header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section, &compression) || compression.ch_size > MAX_TABLE_BYTES ||
	     elf_compress(section, 0, 0) < 0))
		return;
	load(cfi, elf, elf_getdata(section, NULL), 0, false);
}

void cfi_deinit(struct cfi *cfi)
{
	free(cfi->functions.all.items);
	table_clear(&cfi->cies, free);
}

static u64 read_encoded(const struct cfi *cfi, struct bytes *bytes, u8 encoding)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
		return bytes_unsigned(bytes, cfi->identity[EI_CLASS] == ELFCLASS32 ? 4 : 8);
	case DW_EH_PE_sdata4:
		return bytes_signed(bytes, 4);
	case DW_EH_PE_udata4:
		return bytes_unsigned(bytes, 4);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return bytes_unsigned(bytes, 8);
	default:
		bytes->failed = true;
		return 0;
	}
}

/* Each letter stands for some of the data. */
static bool read_augmentation(const struct cfi *cfi, const Dwarf_CIE *entry, struct cie *cie)
{
	struct bytes data = { .next = entry->augmentation_data, .end = entry->augmentation_data };

	if (strnlen(entry->augmentation, MAX_AUGMENTATION + 1) > MAX_AUGMENTATION)
		return false;
	for (const char *letter = entry->augmentation; *letter; letter++) {
		if (*letter == 'z' && letter == entry->augmentation) {
			cie->has_augmentation_data = true;
			data.end += entry->augmentation_data_size;
		} else if (*letter == 'R') {
			cie->address_encoding = bytes_unsigned(&data, 1);
		} else if (*letter == 'P') {
			read_encoded(cfi, &data, bytes_unsigned(&data, 1));
		} else if (*letter == 'L') {
			bytes_skip(&data, 1);
		} else if (*letter == 'S') {
			cie->program.is_signal_frame = true;
		} else if (*letter != 'B' && *letter != 'G') { /* arm64's signing key and tags */
			return false;
		}
	}
	return !data.failed && !(cie->address_encoding & ~(ENCODING_FORMAT | DW_EH_PE_pcrel));
}

static void add_cie(struct cfi *cfi, u64 offset, const Dwarf_CIE *entry)
{
	struct cie cie = {
		.program = {
			.initial = { .next = entry->initial_instructions, .end = entry->initial_instructions_end },
			.code_factor = entry->code_alignment_factor,
			.data_factor = entry->data_alignment_factor,
			.return_column = entry->return_address_register,
		},
	};

	if (cfi->cies.count < MAX_CIES && read_augmentation(cfi, entry, &cie))
		table_put(&cfi->cies, offset, xclone(&cie, sizeof(cie)));
}

static bool read_fde(const struct cfi *cfi, const Dwarf_FDE *entry, struct cfi_program *program,
		     u64 *size)
{
	const struct cie *cie = table_get(&cfi->cies, entry->CIE_pointer);
	struct bytes bytes = { .next = entry->start, .end = entry->end };

	if (!cie)
		return false;
	*program = cie->program;
	program->start = read_encoded(cfi, &bytes, cie->address_encoding);
	if (cie->address_encoding & DW_EH_PE_pcrel)
		program->start += cfi->address + (entry->start - (const u8 *)cfi->data->d_buf);
	*size = read_encoded(cfi, &bytes, cie->address_encoding);
	if (cie->has_augmentation_data)
		bytes_skip(&bytes, bytes_uleb128(&bytes));
	program->own = bytes;
	return !bytes.failed;
}

static int read_entry(const struct cfi *cfi, Dwarf_Off offset, Dwarf_Off *next,
		      Dwarf_CFI_Entry *entry)
{
	return dwarf_next_cfi(cfi->identity, cfi->data, cfi->is_eh_frame, offset, next, entry);
}

static void build_index(struct cfi *cfi)
{
	Dwarf_CFI_Entry entry;
	struct cfi_program program;
	u64 size;

	for (Dwarf_Off at = 0, next; !read_entry(cfi, at, &next, &entry) && next > at; at = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			add_cie(cfi, at, &entry.cie);
			continue;
		}
		/* The linker leaves the functions that it discarded at address 0. */
		if (read_fde(cfi, &entry.fde, &program, &size) && program.start && size)
			array_push(&cfi->functions.all,
				   (struct span){ .start = program.start,
						  .size = MIN(size, UINT32_MAX),
						  .value = at });
	}
	spans_sort(&cfi->functions);
	cfi->is_indexed = true;
}

const struct span *cfi_find_function(struct cfi *cfi, u64 address)
{
	if (cfi->data && !cfi->is_indexed)
		build_index(cfi);
	return spans_find(&cfi->functions, address);
}

bool cfi_find_program(struct cfi *cfi, u64 address, struct cfi_program *program)
{
	const struct span *function = cfi_find_function(cfi, address);
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;
	u64 size;

	if (!function || read_entry(cfi, function->value, &next, &entry) ||
	    !read_fde(cfi, &entry.fde, program, &size) ||
	    program->initial.next > program->initial.end)
		return false;

	u64 cost = (program->initial.end - program->initial.next) +
		   (program->own.end - program->own.next);
	u64 owed = cfi->debt + cost;

	if (owed > MAX_DEBT_BYTES + ALLOWANCE_BYTES) {
		cfi->debt -= MIN(cfi->debt, ALLOWANCE_BYTES);
		return false;
	}
	cfi->debt = owed - MIN(owed, ALLOWANCE_BYTES);
	return true;
}
