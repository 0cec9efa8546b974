#include "perfdata/kallsyms.h"

#include <sys/stat.h>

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
	const char *text = symbols->text.data, *before = memrchr(text, '\n', at - text);
	struct line line = { .start = before ? before + 1 : text };
	const char *end = rawmemchr(at, '\n');
	char *rest;

	line.next = end + 1;
	line.address = strtoull(line.start, &rest, 16);
	if (end - rest > 3) {
		line.is_code = strchr("tTwW", rest[1]);
		line.symbol.name = rest + 3;
		line.symbol.length = (int)strcspn(line.symbol.name, "\t\n");
		line.module = memchr(rest, '\t', end - rest);
	}
	return line;
}

/* Returns the first line, of those before `end`, that is a module's or lies above `address`. */
static const char *first_line_above(const struct kallsyms *symbols, const char *end, u64 address)
{
	const char *low = symbols->text.data, *high = end;

	while (low < high) {
		struct line line = line_at(symbols, low + (high - low) / 2);

		if (line.module || line.address > address)
			high = line.start;
		else
			low = line.next;
	}
	return low;
}

void kallsyms_read(struct kallsyms *symbols, int fd)
{
	struct buffer *text = &symbols->text;
	struct stat status;
	ssize_t got;

	if (fstat(fd, &status))
		return;
	buffer_reserve(text, MIN((size_t)status.st_size, MAX_TEXT_BYTES) + STEP);
	while (text->length < MAX_TEXT_BYTES &&
	       (got = read(fd, buffer_reserve(text, STEP), STEP)) > 0)
		text->length += got;

	const char *start = buffer_text(text), *last = memrchr(start, '\n', text->length);

	text->length = last ? last + 1 - start : 0;
	symbols->core_size = first_line_above(symbols, start + text->length, UINT64_MAX) - start;
}

void kallsyms_deinit(struct kallsyms *symbols)
{
	free(symbols->text.data);
	free(symbols->module_symbols.all.items);
	table_clear(&symbols->module_starts, NULL);
	*symbols = (struct kallsyms){};
}

u64 kallsyms_address_of(const struct kallsyms *symbols, const char *name)
{
	AUTO_FREE char *wanted = xasprintf(" %s\n", name);
	const char *found = symbols->core_size ? memmem(symbols->text.data, symbols->core_size,
							wanted, strlen(wanted)) :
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
	const char *text = symbols->text.data;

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

static u64 module_key(const char *module)
{
	return hash_bytes(module, strcspn(module, "\n"), 0);
}

static void index_modules(struct kallsyms *symbols)
{
	const char *end = symbols->text.data + symbols->text.length;

	for (const char *at = symbols->text.data + symbols->core_size; at < end;) {
		struct line line = line_at(symbols, at);

		at = line.next;
		if (!line.module || !line.is_code)
			continue;

		u64 key = module_key(line.module + 1);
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
	if (symbols->core_size == symbols->text.length)
		return (struct kernel_symbol){};
	if (!symbols->has_modules)
		index_modules(symbols);
	symbols->has_modules = true;

	const char *lowest = table_get(&symbols->module_starts, module_key(module));
	const struct span *span = spans_find(&symbols->module_symbols, address);

	if (!lowest || !span || line_at(symbols, lowest).address - start >= MODULE_ALIGNMENT)
		return (struct kernel_symbol){};

	struct line line = line_at(symbols, span->name);

	return after_prefix(line.module + 1, module) ? line.symbol : (struct kernel_symbol){};
}
