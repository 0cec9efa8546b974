#include "memory/rtti.h"

#include "symbol/demangle.h"

#define MAX_GROUP_BYTES (32 * KIB)
#define MAX_OBJECT_BYTES (1 << 30)
#define MAX_TYPE_NAME 4096
#define TYPE_INFO_PREFIX "_ZTI"
#define TYPE_NAME_PREFIX "_ZTS"

static const struct span *symbol_at(struct words *words, u64 address)
{
	return spans_find(image_variables(words->module->image), address);
}

/* Returns the mangled type in the name of the symbol that a word points into, or NULL. */
static const char *type_in_symbol(struct words *words, const struct word *word, const char *prefix)
{
	if (word->symbol || word->is_imported)
		return word->symbol ? after_prefix(word->symbol, prefix) : NULL;

	const struct span *symbol = symbol_at(words, word->value);

	return symbol ? after_prefix(symbol->name, prefix) : NULL;
}

/* Old linkers put constants into the segment of the code, so this asks for a function. */
static bool points_to_function(struct words *words, const struct word *word)
{
	u64 start, size;

	if (word->is_imported)
		return word->symbol && !after_prefix(word->symbol, "_ZTI") &&
		       !after_prefix(word->symbol, VTABLE_PREFIX);
	return word->value &&
	       image_function_bounds(words->module->image, word->value, &start, &size);
}

/* A type_info is a vtable pointer, and then a pointer to the mangled name. */
static bool read_type_name(struct words *words, u64 type_info, char name[MAX_TYPE_NAME])
{
	struct word text;

	if (!words_read(words, type_info + WORD_BYTES, &text) || text.is_imported ||
	    !words_read_text(words, text.value, name, MAX_TYPE_NAME))
		return false;
	/* GCC marks the types that are local to a file. */
	if (*name == '*')
		memmove(name, name + 1, strlen(name));
	return true;
}

/* Whether it is an object of one of the ABI's three classes that describe classes. */
static bool describes_class(struct words *words, u64 type_info)
{
	static const char *const kinds[] = { "N10__cxxabiv117__class_type_infoE",
					     "N10__cxxabiv120__si_class_type_infoE",
					     "N10__cxxabiv121__vmi_class_type_infoE" };
	struct word vtable, own_type;
	char name[MAX_TYPE_NAME];

	if (!words_read(words, type_info, &vtable))
		return false;

	const char *kind = type_in_symbol(words, &vtable, VTABLE_PREFIX);

	/* In a stripped static binary, it takes the type_info's own RTTI to tell. */
	if (!kind && !vtable.is_imported &&
	    words_read(words, vtable.value - WORD_BYTES, &own_type) && !own_type.is_imported &&
	    read_type_name(words, own_type.value, name))
		kind = name;
	for (size_t i = 0; kind && i < ARRAY_SIZE(kinds); i++) {
		if (after_prefix(kind, kinds[i]))
			return true;
	}
	return false;
}

static bool points_to_type_info(struct words *words, const struct word *word)
{
	return type_in_symbol(words, word, TYPE_INFO_PREFIX) ||
	       (!word->is_imported && word->value && describes_class(words, word->value));
}

/* Returns NULL unless it is a mangled type. */
static char *readable_type(const char *mangled)
{
	AUTO_FREE char *symbol = xasprintf(TYPE_NAME_PREFIX "%s", mangled);
	AUTO_FREE char *readable = demangle(symbol);
	const char *name = after_prefix(readable, "typeinfo name for ");

	return name ? xstrdup(name) : NULL;
}

static char *class_of(struct words *words, const struct word *type_info)
{
	const char *mangled = type_in_symbol(words, type_info, TYPE_INFO_PREFIX);
	char name[MAX_TYPE_NAME];

	if (mangled)
		return readable_type(mangled);
	return read_type_name(words, type_info->value, name) ? readable_type(name) : NULL;
}

/* Offset-to-top, and the offsets for virtual bases that come before it. */
static bool is_offset(struct words *words, const struct word *word)
{
	return !word->is_relocated && word->value % WORD_BYTES == 0 &&
	       word->value + MAX_OBJECT_BYTES < (u64)2 * MAX_OBJECT_BYTES &&
	       !(word->value && image_segment_at(words->module->image, word->value) &&
		 (points_to_function(words, word) || points_to_type_info(words, word)));
}

static bool is_zero(const struct word *word)
{
	return !word->is_relocated && !word->value;
}

u64 rtti_find_group(struct words *words, u64 address)
{
	const struct span *symbol = symbol_at(words, address);
	struct word word, before;

	/* That leaves out construction vtables, whose offsets are those of some derived class. */
	if (symbol)
		return after_prefix(symbol->name, VTABLE_PREFIX) ? symbol->start : 0;
	address -= address % WORD_BYTES;
	for (u64 at = address; address - at < MAX_GROUP_BYTES && words_read(words, at, &word);
	     at -= WORD_BYTES) {
		if (points_to_function(words, &word) || is_offset(words, &word))
			continue;
		if (!points_to_type_info(words, &word) ||
		    !words_read(words, at - WORD_BYTES, &before))
			return 0;
		if (is_zero(&before))
			return at - WORD_BYTES;
	}
	return 0;
}

/* One pass over a group's words. */
struct group_reader {
	struct words *words;
	struct vtable_group *group;
	bool has_symbol;
	struct word previous, type_info;
};

/* Without RTTI the type_info is null, and the symbol tells that this is a vtable at all. */
static bool ends_header(struct group_reader *reader, u64 at, const struct word *word)
{
	const struct vtable_group *group = reader->group;
	const struct word *to_top = &reader->previous;
	struct word next;

	if (at == group->start || !is_offset(reader->words, to_top))
		return false;
	if (group->parts.count)
		return (s64)to_top->value < 0 && word->value == reader->type_info.value &&
		       word->symbol == reader->type_info.symbol;
	if (to_top->value)
		return false;
	if (!is_zero(word))
		return points_to_type_info(reader->words, word);
	return reader->has_symbol && words_read(reader->words, at + WORD_BYTES, &next) &&
	       points_to_function(reader->words, &next);
}

/* Returns false if the word is not the group's. */
static bool take_word(struct group_reader *reader, u64 at, const struct word *word)
{
	struct vtable_group *group = reader->group;

	if (ends_header(reader, at, word)) {
		reader->type_info = *word;
		array_push(&group->parts,
			   (struct vtable_part){ .address_point = at + WORD_BYTES,
						 .offset = -reader->previous.value });
	} else if (group->parts.count && points_to_function(reader->words, word)) {
		u64 offset = group->parts.items[group->parts.count - 1].offset;

		/* A class that can have objects has no gaps in a vtable, so this is other data. */
		if (!reader->has_symbol && at != group->end)
			return false;
		if (!word->is_imported)
			array_push(&group->functions,
				   (struct virtual_function){ word->value, offset });
	} else {
		return reader->has_symbol || is_offset(reader->words, word);
	}
	group->end = at + WORD_BYTES;
	return true;
}

void rtti_read_group(struct words *words, u64 start, struct vtable_group *group)
{
	const struct span *symbol = symbol_at(words, start);
	struct group_reader reader = { .words = words, .group = group, .has_symbol = symbol };
	u64 limit = symbol ? MIN(symbol->size, MAX_GROUP_BYTES) : MAX_GROUP_BYTES;
	const char *mangled = symbol ? after_prefix(symbol->name, VTABLE_PREFIX) : NULL;
	struct word word;

	group->start = group->end = start;
	for (u64 at = start;
	     at - start < limit && words_read(words, at, &word) && take_word(&reader, at, &word);
	     at += WORD_BYTES)
		reader.previous = word;
	if (mangled)
		group->name = readable_type(mangled);
	else if (!symbol && group->parts.count)
		group->name = class_of(words, &reader.type_info);
}

void vtable_group_deinit(struct vtable_group *group)
{
	free(group->name);
	free(group->parts.items);
	free(group->functions.items);
}
