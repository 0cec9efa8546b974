#include "probe/frame.h"

#include "base/match.h"
#include "unwind/row.h"

#ifdef __x86_64__
#define RETURN_ADDRESS_BYTES 8
#else
#define RETURN_ADDRESS_BYTES 0
#endif

static bool row_of(const struct binary *binary, u64 address, struct row *row)
{
	struct cfi_program program;

	return cfi_find_program(&binary->image->eh_frame, address, &program) &&
	       row_at(&program, address, row) && !row->frame_expression.length;
}

bool frame_may_be_gone(const struct binary *binary, u64 address)
{
	struct go_function go;
	struct row row;

	if (row_of(binary, address, &row))
		return row.frame_register == REGISTER_SP &&
		       row.frame_offset == RETURN_ADDRESS_BYTES;
	return !go_table_find(&binary->image->go, address, &go) || go.frame_size <= 0;
}

static bool may_touch_return_address(const struct opcode *opcode, const struct row *row)
{
	enum stack_base base =
		row->frame_register == REGISTER_SP ? FROM_STACK_POINTER : FROM_FRAME_POINTER;
	s64 below_frame = (s64)row->frame_offset - opcode->stack_offset;

	if (row->frame_register != REGISTER_SP && row->frame_register != REGISTER_FP)
		return true;
	if (opcode->pops && base == FROM_STACK_POINTER && row->frame_offset <= RETURN_ADDRESS_BYTES)
		return true;
	return opcode->stack_base == base && below_frame >= 0 &&
	       below_frame <= RETURN_ADDRESS_BYTES;
}

/* It calls nothing, jumps nowhere else, and leaves its return address alone. */
static bool is_plain_leaf(const struct binary *binary, u64 address)
{
	AUTO_BODY struct body body;
	struct opcode opcode;
	struct row row;

	if (body_read(&body, binary, address) || body.file.e_machine != EM_X86_64)
		return false;
	body_follow(&body, 0);
	body_for_each(&body, at, &opcode)
	{
		bool uses_stack = opcode.stack_base || opcode.pops;

		if (opcode.is_call || opcode.is_indirect_jump || opcode.enters_kernel ||
		    opcode.exposes_stack ||
		    (opcode.target && opcode.target - address >= body.size) ||
		    (opcode.falls_through && at + opcode.length == body.size))
			return false;
		if (uses_stack && (!row_of(binary, address + at, &row) ||
				   may_touch_return_address(&opcode, &row)))
			return false;
	}
	return true;
}

static bool imports_any(Elf *elf, const char *const *patterns)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_section_data(elf, ".dynsym", &header);
	GElf_Sym symbol;

	for (int i = 1; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		if (symbol.st_shndx == SHN_UNDEF &&
		    is_like_any(elf_strptr(elf, header.sh_link, symbol.st_name), patterns))
			return true;
	}
	return !symbols;
}

/* Whether it is a program, and all the other code in its processes is the C library's. */
static bool uses_only_c_library(Elf *elf)
{
	static const char *const own[] = { "libc.so.6",	 "libm.so.6",  "libpthread.so.0",
					   "librt.so.1", "ld-linux-*", NULL };
	GElf_Shdr header;
	bool is_program = elf_has_section(elf, ".interp");
	Elf_Data *dynamic = elf_section_data(elf, ".dynamic", &header);
	GElf_Dyn entry;

	for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++) {
		const char *name = entry.d_tag == DT_NEEDED ?
					   elf_strptr(elf, header.sh_link, entry.d_un.d_val) :
					   own[0];

		if (entry.d_tag == DT_SONAME || !is_like_any(name, own))
			return false;
	}
	return is_program && dynamic;
}

/* Even a leaf can be interrupted, by a handler that unwinds the stack or moves to another. */
static bool handlers_are_harmless(const struct binary *binary)
{
	static const char *const unknown[] = { "dl*open", "dl*sym", "pthread_cancel", NULL };
	static const char *const handling[] = { "*sigaction", "*signal", "sigset", "syscall",
						NULL };
	static const char *const leaving[] = { "*context",     "*longjmp*", "backtrace",
					       "pthread_exit", "_Unwind_*", NULL };
	Elf *elf = elf_open(binary->fd);
	bool are_harmless = elf && uses_only_c_library(elf) && !imports_any(elf, unknown) &&
			    !(imports_any(elf, handling) && imports_any(elf, leaving));

	elf_end(elf);
	return are_harmless;
}

bool frame_allows_return_probe(const struct binary *binary, u64 address)
{
	return !binary->image->go.bytes && is_plain_leaf(binary, address) &&
	       handlers_are_harmless(binary);
}
