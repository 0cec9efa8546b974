#include "types/type.h"

#include "types/nodes.h"

#define MAX_DEPTH 48
#define MAX_DIMENSIONS 8

static struct type *type_at(struct type_table *types, u64 id);

void type_table_deinit(struct type_table *types)
{
	array_for_each(type, &types->all) {
		free((*type)->members.items);
		free((*type)->name);
		free(*type);
	}
	free(types->all.items);
	table_clear(&types->by_id, NULL);
}

static s64 bounded(u64 number)
{
	return number < MAX_TYPE_BYTES ? (s64)number : 0;
}

struct type *type_create(struct type_table *types, enum type_kind kind, const struct die *die)
{
	struct type *type = xcalloc(1, sizeof(*type));

	*type = (struct type){ .types = types,
			       .kind = kind,
			       .id = die->id,
			       .name_id = die_has(die, AT_NAME) || die_has(die, AT_ORIGIN) ?
						  die->id :
						  0,
			       .size = bounded(die_constant(die, AT_BYTE_SIZE)) };
	array_push(&types->all, type);
	types->index->dwarf->bytes_held += sizeof(*type);
	return type;
}

static struct type *new_array(struct type_table *types, const struct die *die)
{
	struct type *type = type_at(types, die_reference(die, AT_TYPE));
	u64 counts[MAX_DIMENSIONS];
	size_t dimensions = 0;
	struct die range;

	die_for_each_child(&range, die)
	{
		if (dimensions == MAX_DIMENSIONS)
			return NULL;
		counts[dimensions++] = die_has_constant(&range, AT_UPPER_BOUND) ?
					       die_constant(&range, AT_UPPER_BOUND) + 1 :
					       die_constant(&range, AT_COUNT);
	}
	while (type && dimensions--) {
		struct type *array = type_create(types, TYPE_ARRAY, die);
		u64 size;

		array->target = type;
		array->size = __builtin_mul_overflow(counts[dimensions], type_size(type), &size) ?
				      0 :
				      bounded(size);
		/* Before C99, an array of one stood for one of any length. */
		array->is_endless = counts[dimensions] <= 1;
		type = array;
	}
	return type;
}

static enum type_kind kind_of_base(const struct die *die)
{
	u64 encoding = die_constant(die, AT_ENCODING);

	if (encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char)
		return TYPE_BYTE;
	return encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? TYPE_FLOAT :
									      TYPE_INTEGER;
}

static struct type *read_type(struct type_table *types, const struct die *die)
{
	struct type *type;

	switch (die->tag) {
	case DW_TAG_typedef:
		type = type_at(types, die_reference(die, AT_TYPE));
		if (type && !type->name_id && !type->name && type->kind != TYPE_POINTER)
			type->name_id = die->id;
		return type;
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_restrict_type:
	case DW_TAG_atomic_type:
		return type_at(types, die_reference(die, AT_TYPE));
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		type = type_create(types, TYPE_POINTER, die);
		type->size = sizeof(u64);
		type->target_id = die_reference(die, AT_TYPE);
		return type;
	case DW_TAG_base_type:
		return type_create(types, kind_of_base(die), die);
	case DW_TAG_enumeration_type:
		return type_create(types, TYPE_INTEGER, die);
	case DW_TAG_array_type:
		return new_array(types, die);
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return type_create(types, TYPE_STRUCT, die);
	case DW_TAG_union_type:
		return type_create(types, TYPE_UNION, die);
	default:
		return NULL;
	}
}

static struct type *type_at(struct type_table *types, u64 id)
{
	struct type *type = table_get(&types->by_id, id);
	struct die die;

	if (type || types->depth == MAX_DEPTH || !die_read(types->index->dwarf, id, &die))
		return type;
	types->depth++;
	type = read_type(types, &die);
	types->depth--;
	if (type)
		table_put(&types->by_id, id, type);
	return type;
}

struct type *type_of(struct type_table *types, const struct die *die)
{
	struct die typed = *die;

	return die_inherit(&typed, AT_TYPE) ? type_at(types, die_reference(&typed, AT_TYPE)) : NULL;
}

struct type *type_pointee(struct type *pointer)
{
	if (!pointer->target)
		pointer->target = type_at(pointer->types, pointer->target_id);
	return pointer->target;
}

/* Fails for a virtual base, whose place depends on the object. */
static bool read_offset(const struct die *die, s64 *offset)
{
	struct bytes expression = die_block(die, AT_MEMBER_LOCATION);

	*offset = bounded(die_constant(die, AT_MEMBER_LOCATION));
	if (expression.failed)
		return true;
	if (bytes_unsigned(&expression, 1) != DW_OP_plus_uconst)
		return false;
	*offset = bounded(bytes_uleb128(&expression));
	return true;
}

static void place_bit_field(struct member *member, const struct die *die)
{
	u64 bits = die_constant(die, AT_BIT_SIZE), first = die_constant(die, AT_DATA_BIT_OFFSET);

	/* The older attribute counts from the most significant bit of a whole word. */
	if (die_has(die, AT_BIT_OFFSET))
		first = 8 * (member->offset +
			     (die_constant(die, AT_BYTE_SIZE) ?: (u64)member->size)) -
			die_constant(die, AT_BIT_OFFSET) - bits;
	member->is_bit_field = true;
	member->offset = bounded(first / 8);
	member->size = bounded((first % 8 + bits + 7) / 8);
}

static void add_member(struct type *type, const struct die *die)
{
	struct member member = { .name = die_name(die), .type = type_of(type->types, die) };

	if (!member.type || die_has(die, AT_DECLARATION) || !read_offset(die, &member.offset))
		return;
	member.size = type_size(member.type);
	if (die_has(die, AT_BIT_SIZE))
		place_bit_field(&member, die);
	/* Compilers add the class's name, each in its own way. */
	if (member.name &&
	    (after_prefix(member.name, "_vptr.") || after_prefix(member.name, "_vptr$")))
		member.name = "_vptr";
	array_push(&type->members, member);
}

/* libstdc++'s nodes keep their value in raw bytes, whose type is the template's argument. */
static bool is_raw_storage(const struct die *die)
{
	const char *name = die_name(die) ?: "";

	return after_prefix(name, "__aligned_membuf<") || after_prefix(name, "__aligned_buffer<");
}

static void read_members(struct type *type, const struct die *die)
{
	bool is_storage = is_raw_storage(die);
	struct die child;

	type->size = bounded(die_constant(die, AT_BYTE_SIZE));
	die_for_each_child(&child, die)
	{
		if (is_storage && child.tag == DW_TAG_template_type_parameter) {
			child.present &= ~(1U << AT_NAME);
			type->members.count = 0;
			add_member(type, &child);
			break;
		}
		if (child.tag == DW_TAG_member || child.tag == DW_TAG_inheritance)
			add_member(type, &child);
	}
	nodes_retarget(type, die);
	if (type->members.count && type->kind == TYPE_STRUCT) {
		struct member *last = &type->members.items[type->members.count - 1];

		type->is_endless = last->is_endless = last->type->is_endless;
	}
}

void type_lay_out(struct type *type)
{
	struct type_table *types = type->types;
	struct dwarf *dwarf = types->index->dwarf;
	struct die die;

	if (type->is_laid_out || !type_has_members(type) || types->depth == MAX_DEPTH)
		return;
	type->is_laid_out = true;
	if (!die_read(dwarf, type->id, &die) ||
	    (die_has(&die, AT_DECLARATION) &&
	     !die_read(dwarf, index_definition(types->index, type->id), &die)))
		return;
	types->depth++;
	read_members(type, &die);
	types->depth--;
	dwarf->bytes_held += type->members.capacity * sizeof(struct member);
}

s64 type_size(struct type *type)
{
	if (!type->size)
		type_lay_out(type);
	return type->size;
}

static void spell(struct type *type, struct buffer *name, int depth)
{
	struct index *index = type->types->index;
	struct die die;

	if (type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY) {
		struct type *target =
			type->kind == TYPE_POINTER ? type_pointee(type) : type->target;

		if (target && depth < MAX_DEPTH)
			spell(target, name, depth + 1);
		else
			buffer_add_text(name, "void");
		if (type->kind == TYPE_ARRAY)
			buffer_add_text(name, "[]");
		else
			buffer_add_text(name, target && target->kind == TYPE_POINTER ? "*" : " *");
	} else if (die_read(index->dwarf, type->name_id, &die) && die_inherit(&die, AT_NAME) &&
		   die_name(&die)) {
		index_add_qualifiers(index, die.id, name);
		buffer_add_text(name, die_name(&die));
	} else {
		buffer_add_text(name, "(anonymous)");
	}
}

const char *type_name(struct type *type)
{
	if (!type->name) {
		struct buffer name = {};

		spell(type, &name, 0);
		type->name = xstrdup(buffer_text(&name));
		type->types->index->dwarf->bytes_held += name.length;
		free(name.data);
	}
	return type->name;
}

bool type_equals(struct type *a, struct type *b)
{
	if (a == b)
		return true;
	if (a->kind != b->kind || (a->size && b->size && a->size != b->size))
		return false;
	return (!type_has_members(a) || (a->name_id && b->name_id)) &&
	       streq(type_name(a), type_name(b));
}
