#include "symbol/elf.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/buffer.h"
#include "base/log.h"

#define MAX_BUILD_ID_BYTES 64
#define RANK_RESOLVER (1U << 31)
#define RANK_OLD_VERSION (1U << 30)
#define RANK_UNTYPED (1U << 29)
#define VERSION_HIDDEN 0x8000

void elf_report_shortage(void)
{
	static bool has_reported;

	if (errno != ENOMEM || has_reported)
		return;
	has_reported = true;
	log_note(
		"memory ran out while reading a binary, so names, lines or callers may be missing: raise 'ulimit -v'");
}

/* Learning a compressed section's real size reads all of it, so that is done only if needed. */
static u64 section_size(Elf_Scn *section, bool inflated)
{
	GElf_Shdr header;
	GElf_Chdr compression;

	if (!gelf_getshdr(section, &header))
		return UINT64_MAX;
	if (header.sh_type == SHT_NOBITS)
		return 0;
	return inflated && header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &compression) ?
		       compression.ch_size :
		       header.sh_size;
}

/* libelf allocates whatever the headers ask for, and a sparse file can ask for terabytes. */
static bool has_sane_sizes(Elf *elf, bool inflated)
{
	u64 total = 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		u64 size = section_size(section, inflated);

		total += size;
		if (size > MAX_SECTION_BYTES || total > 4 * MAX_SECTION_BYTES)
			return false;
	}
	return true;
}

/* Any other crash goes on when this returns. */
static void explain_crash(int number UNUSED)
{
	static const char message[] = "tgprof: out of memory: raise 'ulimit -v'\n";

	if (errno == ENOMEM && write(STDERR_FILENO, message, sizeof(message) - 1))
		_exit(1);
}

/* libdw takes some allocations for granted, which holds unless the address space is limited. */
static void prepare_for_shortage(void)
{
	const struct sigaction action = { .sa_handler = explain_crash, .sa_flags = SA_RESETHAND };
	struct rlimit limit;

	if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return;
	sigaction(SIGABRT, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
}

Dwarf *elf_open_dwarf(Elf *elf)
{
	static const char *const string_sections[] = { ".debug_str", ".debug_line_str",
						       ".zdebug_str", ".zdebug_line_str" };
	Dwarf *dwarf =
		elf && has_sane_sizes(elf, true) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	GElf_Shdr header;

	elf_report_shortage();
	prepare_for_shortage();
	/* libdw 0.188 runs off the end of a last string that has no terminator. */
	for (size_t i = 0; dwarf && i < ARRAY_SIZE(string_sections); i++) {
		Elf_Data *strings = elf_section_data(elf, string_sections[i], &header);

		if (strings && strings->d_size)
			((char *)strings->d_buf)[strings->d_size - 1] = '\0';
	}
	return dwarf;
}

/* With e_shnum 0, the count comes from elsewhere, and libelf allocates for it at once. */
static bool has_extended_section_count(int fd)
{
	union {
		Elf32_Ehdr small;
		Elf64_Ehdr large;
	} header = {};

	if (pread(fd, &header, sizeof(header), 0) < 0)
		return false;
	if (header.small.e_ident[EI_CLASS] == ELFCLASS32)
		return header.small.e_shoff && !header.small.e_shnum;
	return header.large.e_shoff && !header.large.e_shnum;
}

Elf *elf_open(int fd)
{
	GElf_Ehdr header;

	elf_version(EV_CURRENT);

	Elf *elf =
		fd < 0 || has_extended_section_count(fd) ? NULL : elf_begin(fd, ELF_C_READ, NULL);

	if (elf && elf_kind(elf) == ELF_K_ELF && gelf_getehdr(elf, &header) &&
	    header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_phnum != PN_XNUM &&
	    has_sane_sizes(elf, false))
		return elf;
	if (fd >= 0)
		elf_report_shortage();
	elf_end(elf);
	return NULL;
}

void elf_release_fd(Elf *elf)
{
	if (elf)
		elf_cntl(elf, ELF_C_FDDONE);
}

Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, header) ?
					    elf_strptr(elf, names, header->sh_name) :
					    NULL;

		if (found && streq(found, name) && header->sh_type != SHT_NOBITS)
			return section;
	}
	return NULL;
}

Elf_Data *elf_section_data(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = elf_find_section(elf, name, header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	return data && data->d_buf ? data : NULL;
}

bool elf_has_section(Elf *elf, const char *name)
{
	GElf_Shdr header;

	return elf_find_section(elf, name, &header);
}

size_t elf_bytes_read(Elf *elf)
{
	size_t total = 0;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		const Elf_Data *data = elf_getdata(section, NULL);

		if (data && data->d_buf)
			total += data->d_size;
	}
	return total;
}

char *elf_format_build_id(const u8 *bytes, size_t length)
{
	struct buffer hex = {};

	if (length < 2 || length > MAX_BUILD_ID_BYTES)
		return NULL;
	for (size_t i = 0; i < length; i++)
		buffer_printf(&hex, "%02x", bytes[i]);
	return buffer_text(&hex);
}

char *elf_build_id(Elf *elf)
{
	const void *bytes = NULL;
	ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);

	return elf_format_build_id(bytes, MAX(length, 0));
}

/* Of several names for one address, people know the one with the fewest underscores before it. */
static u32 rank_of(const GElf_Sym *symbol, const char *name)
{
	u32 underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;
	u32 rank = underscores << 16 | (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 8;

	if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		rank |= RANK_RESOLVER;
	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		rank |= RANK_UNTYPED;
	return rank | strnlen(name, 32);
}

bool elf_span_is_resolver(const struct span *span)
{
	return span->rank & RANK_RESOLVER;
}

bool elf_span_is_old_version(const struct span *span)
{
	return span->rank & RANK_OLD_VERSION;
}

bool elf_span_is_untyped(const struct span *span)
{
	return span->rank & RANK_UNTYPED;
}

static bool is_of_kind(const GElf_Sym *symbol, enum symbol_kind kind)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
		return false;
	if (kind == SYMBOL_VARIABLE)
		return type == STT_OBJECT && symbol->st_size;
	/* Assembly functions often have no type. Labels have no size either. */
	return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol->st_size);
}

static void add_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, enum symbol_kind kind,
		      struct spans *spans)
{
	Elf_Data *symbols = elf_getdata(section, NULL);
	GElf_Shdr unused;
	Elf_Data *versions = header->sh_type == SHT_DYNSYM ?
				     elf_section_data(elf, ".gnu.version", &unused) :
				     NULL;
	GElf_Versym version;
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = is_of_kind(&symbol, kind) ?
					   elf_strptr(elf, header->sh_link, symbol.st_name) :
					   NULL;

		if (!name || !*name)
			continue;

		bool is_old = versions && gelf_getversym(versions, i, &version) &&
			      version & VERSION_HIDDEN;

		array_push(&spans->all,
			   (struct span){ symbol.st_value,
					  MIN(symbol.st_size, UINT32_MAX),
					  rank_of(&symbol, name) | (is_old ? RANK_OLD_VERSION : 0),
					  { name } });
	}
}

void elf_add_symbols(Elf *elf, enum symbol_kind kind, struct spans *spans)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			add_table(elf, section, &header, kind, spans);
	}
}
