#include "query/database.h"

#include "base/alloc.h"
#include "query/accessor.h"
#include "symbol/elf.h"

#define MAX_ACCESSOR_BYTES 128
#define MAX_CONNECTION_BYTES MIB

enum export {
	POSTGRESQL_MAIN,
	POSTGRESQL_TEXT,
	MARIADB_CONNECTION,
	MARIADB_TEXT,
	MYSQL_CONNECTION,
	MYSQL_TEXT,
	MYSQL_OR_MARIADB,
	EXPORT_COUNT
};

static const char *const export_names[EXPORT_COUNT] = {
	[POSTGRESQL_MAIN] = "PostgresMain",	[POSTGRESQL_TEXT] = "debug_query_string",
	[MARIADB_CONNECTION] = "_current_thd",	[MARIADB_TEXT] = "thd_query_string",
	[MYSQL_CONNECTION] = "current_thd",	[MYSQL_TEXT] = "_Z16thd_query_unsafeP3THD",
	[MYSQL_OR_MARIADB] = "thd_sql_command",
};

struct binary {
	int fd;
	ARRAY(GElf_Phdr) segments;
	GElf_Phdr thread_locals;
	u64 start_code;
	GElf_Sym exports[EXPORT_COUNT];
};

static bool has_export(const struct binary *binary, enum export export)
{
	return binary->exports[export].st_shndx != SHN_UNDEF;
}

static bool has_export_of_type(const struct binary *binary, enum export export, int type)
{
	return has_export(binary, export) && GELF_ST_TYPE(binary->exports[export].st_info) == type;
}

static void read_exports(struct binary *binary, Elf *elf)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_section_data(elf, ".dynsym", &header);
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

		for (int export = 0; name && export < EXPORT_COUNT; export ++) {
			if (streq(name, export_names[export]))
				binary->exports[export] = symbol;
		}
	}
}

/* Returns the executable's key, from the same four addresses that execve works out. */
static u64 read_segments(struct binary *binary, Elf *elf)
{
	u64 end_code = 0, start_data = 0, end_data = 0;
	GElf_Phdr segment;

	binary->start_code = UINT64_MAX;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_TLS)
			binary->thread_locals = segment;
		if (segment.p_type != PT_LOAD)
			continue;
		array_push(&binary->segments, segment);
		start_data = MAX(start_data, segment.p_vaddr);
		end_data = MAX(end_data, segment.p_vaddr + segment.p_filesz);
		if (segment.p_flags & PF_X) {
			binary->start_code = MIN(binary->start_code, segment.p_vaddr);
			end_code = MAX(end_code, segment.p_vaddr + segment.p_filesz);
		}
	}
	return executable_key(binary->start_code, end_code, start_data, end_data);
}

static bool evaluate(const struct binary *binary, enum export function, struct term results[2])
{
	const GElf_Sym *symbol = &binary->exports[function];
	size_t size = MIN(symbol->st_size, MAX_ACCESSOR_BYTES);
	u8 code[MAX_ACCESSOR_BYTES];

	if (!has_export_of_type(binary, function, STT_FUNC))
		return false;
	array_for_each(segment, &binary->segments) {
		u64 offset = symbol->st_value - segment->p_vaddr;

		if (range_fits(offset, size, segment->p_filesz))
			return pread(binary->fd, code, size, (off_t)(segment->p_offset + offset)) ==
				       (ssize_t)size &&
			       accessor_evaluate(code, size, results);
	}
	return false;
}

static bool is_in_connection(struct term term)
{
	return term.base == BASE_ARGUMENT && term.offset < MAX_CONNECTION_BYTES;
}

/* Each of these returns the obstacle, or NULL. */
static const char *locate_in_postgresql(const struct binary *binary,
					struct statement_location *location)
{
	if (!has_export_of_type(binary, POSTGRESQL_TEXT, STT_OBJECT))
		return "it does not export debug_query_string";
	*location = (struct statement_location){
		.dialect = DIALECT_POSTGRESQL,
		.root = (s64)(binary->exports[POSTGRESQL_TEXT].st_value - binary->start_code),
	};
	return NULL;
}

/* One function returns the connection, and another the address of the text's pointer in that. */
static const char *locate_in_mariadb(const struct binary *binary,
				     struct statement_location *location)
{
	struct term connection[2], text[2];

	if (!evaluate(binary, MARIADB_CONNECTION, connection) ||
	    connection[0].base != BASE_THREAD_POINTER || !connection[0].is_loaded)
		return "its _current_thd() is not a plain read of a thread-local variable";
	if (!evaluate(binary, MARIADB_TEXT, text) || !is_in_connection(text[0]) ||
	    text[0].is_loaded)
		return "its thd_query_string() is missing, or is not a plain accessor";
	*location = (struct statement_location){ .dialect = DIALECT_MYSQL,
						 .root = (s64)connection[0].offset,
						 .in_connection = text[0].offset };
	return NULL;
}

/* The variable with the connection is exported, and a function returns the pointer and length. */
static const char *locate_in_mysql(const struct binary *binary, struct statement_location *location)
{
	struct term text[2];

	if (!has_export_of_type(binary, MYSQL_CONNECTION, STT_TLS) ||
	    binary->thread_locals.p_type != PT_TLS)
		return "it exports neither a thread-local current_thd nor _current_thd()";
	if (!evaluate(binary, MYSQL_TEXT, text) || !is_in_connection(text[0]) ||
	    !is_in_connection(text[1]) || !text[0].is_loaded || !text[1].is_loaded ||
	    text[1].offset != text[0].offset + sizeof(u64))
		return "its thd_query_unsafe() is missing, or is not a plain accessor";
	*location = (struct statement_location){
		.dialect = DIALECT_MYSQL,
		.root = (s64)(accessor_thread_locals(&binary->thread_locals) +
			      binary->exports[MYSQL_CONNECTION].st_value),
		.in_connection = text[0].offset,
	};
	return NULL;
}

static const char *locate(const struct binary *binary, Elf *elf,
			  struct statement_location *location)
{
	GElf_Ehdr header;

	if (!has_export(binary, POSTGRESQL_MAIN) && !has_export(binary, MYSQL_OR_MARIADB))
		return NULL;
	if (!gelf_getehdr(elf, &header) || header.e_machine != accessor_machine ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return "it is not a 64-bit program for this machine";
	if (has_export(binary, POSTGRESQL_MAIN))
		return locate_in_postgresql(binary, location);
	if (has_export(binary, MARIADB_CONNECTION))
		return locate_in_mariadb(binary, location);
	return locate_in_mysql(binary, location);
}

struct executable database_examine(int fd)
{
	struct executable executable = {};
	struct binary binary = { .fd = fd };
	Elf *elf = elf_open(fd);

	if (!elf)
		return executable;
	executable.key = read_segments(&binary, elf);
	read_exports(&binary, elf);
	executable.obstacle = locate(&binary, elf, &executable.location);
	free(binary.segments.items);
	elf_end(elf);
	return executable;
}
