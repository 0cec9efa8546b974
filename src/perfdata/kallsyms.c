#include "perfdata/kallsyms.h"

#include <ctype.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/buffer.h"

#define MAX_TEXT_BYTES (256 * MIB)
#define STEP (256 * KIB)
#define MODULE_ALIGNMENT 4096

/* "ADDRESS TYPE NAME", and for a module's symbol a tab and "[MODULE]". */
struct line {
	u64 address;
	bool is_code;
	struct kernel_symbol symbol;
	const char *module; /* NULL for the kernel's own */
	const char *start, *next;
};

/* `at` is anywhere in the line. */
static struct line line_at(const struct kallsyms *symbols, const char *at)
{
	const char *text = symbols->text, *before = memrchr(text, '\n', at - text);
	struct line line = { .start = before ? before + 1 : text };
	const char *end = rawmemchr(at, '\n');
	char *rest;

	line.next = end + 1;
	if (!isxdigit((u8)*line.start))
		return line;
	line.address = strtoull(line.start, &rest, 16);
	if (end - rest > 3) {
		line.is_code = strchr("tTwW", rest[1]);
		line.symbol.name = rest + 3;
		line.module = memchr(line.symbol.name, '\t', end - line.symbol.name);
		line.symbol.length = (int)((line.module ?: end) - line.symbol.name);
	}
	return line;
}

/* Returns the first line, of those before `end`, that is a module's or lies above `address`. */
static const char *first_line_above(const struct kallsyms *symbols, const char *end, u64 address)
{
	const char *low = symbols->text, *high = end;

	while (low < high) {
		struct line line = line_at(symbols, low + (high - low) / 2);

		if (line.module || line.address > address)
			high = line.start;
		else
			low = line.next;
	}
	return low;
}

/* /proc's file has no size, and can only be read through. */
static size_t read_text(struct kallsyms *symbols, int fd)
{
	struct buffer text = {};
	ssize_t got;

	while (text.length < MAX_TEXT_BYTES &&
	       (got = read(fd, buffer_reserve(&text, STEP), STEP)) > 0)
		text.length += got;
	symbols->text = text.data;
	return text.length;
}

/* The file is in the user's own cache. Few of its pages are ever looked at. */
static size_t map_text(struct kallsyms *symbols, int fd, size_t size)
{
	char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (text == MAP_FAILED)
		return 0;
	symbols->text = text;
	symbols->mapped_size = size;
	return size;
}

void kallsyms_read(struct kallsyms *symbols, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return;

	size_t size =
		status.st_size ? map_text(symbols, fd, status.st_size) : read_text(symbols, fd);
	const char *text = symbols->text, *last = size ? memrchr(text, '\n', size) : NULL;

	if (!last)
		return;
	symbols->size = last + 1 - text;
	symbols->core_size = first_line_above(symbols, last + 1, UINT64_MAX) - text;
}

void kallsyms_deinit(struct kallsyms *symbols)
{
	if (symbols->mapped_size)
		munmap(symbols->text, symbols->mapped_size);
	else
		free(symbols->text);
	free(symbols->module_symbols.all.items);
	table_clear(&symbols->module_starts, NULL);
	*symbols = (struct kallsyms){};
}

u64 kallsyms_address_of(const struct kallsyms *symbols, const char *name)
{
	AUTO_FREE char *wanted = xasprintf(" %s\n", name);
	const char *found = symbols->core_size ? memmem(symbols->text, symbols->core_size, wanted,
							strlen(wanted)) :
						 NULL;

	return found ? line_at(symbols, found).address : 0;
}

static bool marks_end_of_code(const struct line *line)
{
	return after_prefix(line->symbol.name, "_etext\n") ||
	       after_prefix(line->symbol.name, "_einittext\n");
}

struct kernel_symbol kallsyms_find(const struct kallsyms *symbols, u64 address)
{
	const char *text = symbols->text;

	if (!symbols->core_size)
		return (struct kernel_symbol){};

	const char *end = text + symbols->core_size;
	const char *above = first_line_above(symbols, end, address);

	if (above == text || above == end)
		return (struct kernel_symbol){};

	struct line line = line_at(symbols, above - 1);

	/* Of several names for one address, the kernel prints the first. */
	while (line.is_code && !marks_end_of_code(&line)) {
		if (line.start == text || line_at(symbols, line.start - 1).address != line.address)
			return line.symbol;
		line = line_at(symbols, line.start - 1);
	}
	return (struct kernel_symbol){};
}

static u64 module_key(const struct line *line)
{
	const char *name = line->module + 1;

	return hash_bytes(name, line->next - 1 - name, 0);
}

static void index_modules(struct kallsyms *symbols)
{
	const char *end = symbols->text + symbols->size;

	for (const char *at = symbols->text + symbols->core_size; at < end;) {
		struct line line = line_at(symbols, at);

		at = line.next;
		if (!line.module || !line.is_code)
			continue;

		u64 key = module_key(&line);
		const char *lowest = table_get(&symbols->module_starts, key);

		if (!lowest || line.address < line_at(symbols, lowest).address)
			table_put(&symbols->module_starts, key, (void *)line.start);
		/* The list has no sizes, so a symbol reaches to the next. */
		array_push(&symbols->module_symbols.all, (struct span){ .start = line.address,
									.size = UINT32_MAX,
									.name = line.start });
	}
	spans_sort(&symbols->module_symbols);
}

struct kernel_symbol kallsyms_find_in_module(struct kallsyms *symbols, const char *module,
					     u64 start, u64 address)
{
	if (symbols->core_size == symbols->size)
		return (struct kernel_symbol){};
	if (!symbols->has_modules)
		index_modules(symbols);
	symbols->has_modules = true;

	u64 key = hash_bytes(module, strlen(module), 0);
	const char *lowest = table_get(&symbols->module_starts, key);
	const struct span *span = spans_find(&symbols->module_symbols, address);

	if (!lowest || !span || line_at(symbols, lowest).address - start >= MODULE_ALIGNMENT)
		return (struct kernel_symbol){};

	struct line line = line_at(symbols, span->name);

	return module_key(&line) == key ? line.symbol : (struct kernel_symbol){};
}
