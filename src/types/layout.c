#include "types/layout.h"

#define MAX_OVERLAPS 16
#define MAX_NAMES_SHOWN 4
#define MAX_CONSTANT_INDEX 16
/* A corrupt type can contain itself, so each search stops after this many. */
#define MAX_TYPES_VISITED 256

static s64 modulo(s64 number, s64 size)
{
	return (number % size + size) % size;
}

static bool overlaps(const struct member *member, s64 offset, s64 size)
{
	return offset + size > member->offset &&
	       (offset < member->offset + member->size || member->is_endless);
}

/* A pointer that moves by whole objects is in an array of them, wherever it started. */
static struct position in_first_element(struct position at)
{
	s64 size = type_size(at.type);

	if (!size || at.is_alone || at.type->is_endless || at.stride % size)
		return at;
	if (at.stride || (!type_has_members(at.type) && at.offset % size == 0)) {
		at.offset = (s32)modulo(at.offset, size);
		at.stride = 0;
	}
	return at;
}

static bool enter_element(struct position *at)
{
	const struct type *array = at->type;
	s64 size = type_size(array->target);

	if (!size || at->offset < 0 || (at->offset >= array->size && !array->is_endless))
		return false;

	s64 index = at->offset / size;

	/* In `b[i - 1]` the constant part points at the end of whatever comes before `b`. */
	if (at->stride && !array->is_endless &&
	    (index > MAX_CONSTANT_INDEX || 2 * index * size >= array->size ||
	     at->stride >= array->size))
		return false;
	at->type = array->target;
	at->offset = (s32)(at->offset % size);
	at->stride = at->stride % size ? at->stride : 0;
	return true;
}

/* An empty class shares its address with something else. */
static bool is_empty(struct type *type, int *visits)
{
	if (type->kind != TYPE_STRUCT || type_size(type) > 1 || ++*visits > MAX_TYPES_VISITED)
		return false;
	type_lay_out(type);
	array_for_each(member, &type->members) {
		if (!is_empty(member->type, visits))
			return false;
	}
	return true;
}

struct overlaps {
	struct member all[MAX_OVERLAPS];
	size_t count;
	bool has_union;
	int visits;
};

/* The members of base classes, and of anonymous structs and unions, count as the type's own. */
static void find_overlaps(struct type *type, s64 start, s64 offset, s64 size,
			  struct overlaps *found)
{
	if (++found->visits > MAX_TYPES_VISITED)
		return;
	type_lay_out(type);
	found->has_union |= type->kind == TYPE_UNION;
	array_for_each(member, &type->members) {
		if (!overlaps(member, offset - start, size) ||
		    is_empty(member->type, &found->visits))
			continue;
		if (!member->name) {
			find_overlaps(member->type, start + member->offset, offset, size, found);
		} else if (found->count < MAX_OVERLAPS) {
			found->all[found->count] = *member;
			found->all[found->count++].offset += start;
		}
	}
}

static void add_names(struct buffer *path, const struct overlaps *found)
{
	if (!path)
		return;

	bool has_braces = path->length && found->count > 1;

	buffer_add_text(path, path->length ? "." : "");
	buffer_add_text(path, has_braces ? "{" : "");
	for (size_t i = 0; i < MIN(found->count, MAX_NAMES_SHOWN); i++)
		buffer_printf(path, "%s%s", i ? "|" : "", found->all[i].name);
	buffer_add_text(path, found->count > MAX_NAMES_SHOWN ? "|..." : "");
	buffer_add_text(path, has_braces ? "}" : "");
}

static bool is_scalar(const struct type *type)
{
	return !type_has_members(type) && type->kind != TYPE_ARRAY;
}

/* Compilers join accesses to whole neighbours, but never begin within one number and go on. */
static enum fit fit_of_several(const struct overlaps *found, struct position at)
{
	const struct member *first = &found->all[0];

	if (at.stride)
		return FIT_UNKNOWN;
	if (!found->has_union && !first->is_bit_field && is_scalar(first->type) &&
	    first->offset < at.offset)
		return MISFIT;
	return FITS;
}

static enum fit fit_of_scalar(struct position at, s64 size, enum usage usage,
			      struct touched *touched)
{
	enum type_kind kind = at.type->kind;

	if (at.stride || at.offset < 0 || at.offset >= at.type->size)
		return FIT_UNKNOWN;
	if ((usage == USED_AS_FLOAT && (kind == TYPE_INTEGER || kind == TYPE_POINTER)) ||
	    (usage == USED_AS_INTEGER && kind == TYPE_FLOAT))
		return MISFIT;
	if (!at.offset && size == at.type->size)
		touched->scalar = at.type;
	return FITS;
}

enum fit layout_find(struct position at, s64 size, enum usage usage, struct touched *touched,
		     struct buffer *path)
{
	*touched = (struct touched){};
	at = in_first_element(at);
	for (int depth = 0; depth < MAX_TYPES_VISITED; depth++) {
		if (at.type->kind == TYPE_ARRAY) {
			if (!enter_element(&at))
				return FIT_UNKNOWN;
			if (path && touched->type)
				buffer_add_text(path, "[]");
			continue;
		}
		touched->type = touched->type ?: at.type;
		if (is_scalar(at.type))
			return fit_of_scalar(at, size, usage, touched);

		struct overlaps found;

		found.count = found.visits = found.has_union = 0;
		find_overlaps(at.type, 0, at.offset, at.stride ? 1 : size, &found);
		if (!found.count || at.offset < 0 ||
		    (!found.has_union && found.all[0].offset > at.offset))
			return FIT_UNKNOWN;
		add_names(path, &found);
		if (found.count > 1 || found.all[0].is_bit_field)
			return fit_of_several(&found, at);
		at.type = found.all[0].type;
		at.offset -= (s32)found.all[0].offset;
	}
	return FIT_UNKNOWN;
}

static bool starts_here(struct position at, struct type *wanted, int *visits)
{
	if (!at.offset && !at.stride && type_equals(at.type, wanted))
		return true;
	if (++*visits > MAX_TYPES_VISITED)
		return false;
	if (at.type->kind == TYPE_ARRAY)
		return enter_element(&at) && starts_here(at, wanted, visits);
	type_lay_out(at.type);
	array_for_each(member, &at.type->members) {
		const struct position inner = { .type = member->type,
						.offset = (s32)(at.offset - member->offset),
						.stride = at.stride };

		if (overlaps(member, at.offset, 1) && starts_here(inner, wanted, visits))
			return true;
	}
	return false;
}

bool layout_contains(struct position outer, struct position inner)
{
	int visits = 0;

	return !__builtin_sub_overflow(outer.offset, inner.offset, &outer.offset) &&
	       starts_here(in_first_element(outer), inner.type, &visits);
}

/* The last, since a member may lie in a base class's padding. */
static const struct member *member_at(struct type *type, s64 offset)
{
	const struct member *found = NULL;
	int visits = 0;

	if (type->kind != TYPE_STRUCT)
		return NULL;
	type_lay_out(type);
	array_for_each(member, &type->members) {
		if (overlaps(member, offset, 1) && !is_empty(member->type, &visits))
			found = member;
	}
	return found;
}

bool layout_in_one_array(struct type *type, s64 a, s64 b)
{
	for (int depth = 0; depth < MAX_TYPES_VISITED && type->kind != TYPE_ARRAY; depth++) {
		const struct member *member = member_at(type, a);

		if (!member || member != member_at(type, b))
			return false;
		type = member->type;
		a -= member->offset;
		b -= member->offset;
	}
	return type->kind == TYPE_ARRAY && MIN(a, b) >= 0 &&
	       (type->is_endless || MAX(a, b) < type->size);
}

bool layout_descend(struct position *at)
{
	*at = in_first_element(*at);
	if (at->type->kind == TYPE_ARRAY)
		return enter_element(at);

	const struct member *member = member_at(at->type, at->offset);

	if (!member)
		return false;
	at->type = member->type;
	at->offset -= (s32)member->offset;
	at->is_alone = true;
	return true;
}
