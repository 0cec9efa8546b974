#include "types/value.h"

#define MAX_MAGNITUDE ((s64)1 << 30)
#define MAX_DESCENTS 32

static s64 gcd(s64 a, s64 b)
{
	return b ? gcd(b, a % b) : labs(a);
}

static bool is_modest(s64 number)
{
	return number > -MAX_MAGNITUDE && number < MAX_MAGNITUDE;
}

static struct value moved(struct value value, s64 offset, s64 stride)
{
	if (!is_modest(offset) || !is_modest(stride))
		return UNKNOWN_VALUE;
	value.at.offset = (s32)offset;
	value.at.stride = (s32)stride;
	return value;
}

struct value value_constant(s64 number)
{
	return moved((struct value){ .kind = VALUE_NUMBER }, number, 0);
}

/* A pointer to char says nothing of what is there. */
struct value value_pointer(struct type *type, s64 offset, bool is_alone)
{
	if (!type || (type->kind == TYPE_BYTE && !is_alone))
		return UNKNOWN_VALUE;
	return moved((struct value){ .kind = VALUE_POINTER,
				     .at = { .type = type, .is_alone = is_alone } },
		     offset, 0);
}

struct value value_add(struct value a, struct value b)
{
	if (!a.kind || !b.kind)
		return (struct value){};
	if (a.kind != VALUE_NUMBER && b.kind != VALUE_NUMBER)
		return UNKNOWN_VALUE;
	if (b.kind != VALUE_NUMBER || (a.kind == VALUE_NUMBER && !a.at.stride && b.at.stride))
		return value_add(b, a);

	s64 offset = (s64)a.at.offset + b.at.offset;

	if (!b.at.stride)
		return moved(a, offset, a.at.stride);
	if (a.symbol && a.symbol == b.symbol)
		return moved(a, offset, (s64)a.at.stride + b.at.stride);
	a.symbol = 0;
	return moved(a, offset, gcd(a.at.stride, b.at.stride));
}

struct value value_subtract(struct value a, struct value b)
{
	if (a.kind == VALUE_POINTER && b.kind == VALUE_POINTER && type_equals(a.at.type, b.at.type))
		return moved(value_constant(0), (s64)a.at.offset - b.at.offset,
			     gcd(gcd(a.at.stride, b.at.stride), type_size(a.at.type)) ?: 1);
	/* What is subtracted may be a pointer, and the result then a distance. */
	if (b.kind > VALUE_NUMBER || (a.kind > VALUE_NUMBER && labs(b.at.stride) == 1))
		return UNKNOWN_VALUE;
	return value_add(a, value_multiply(b, -1));
}

struct value value_multiply(struct value value, s64 factor)
{
	if (!value.kind || factor == 1)
		return value;
	if (!is_modest(factor))
		return UNKNOWN_VALUE;
	if (value.kind != VALUE_NUMBER)
		value = UNKNOWN_VALUE;
	return moved(value, value.at.offset * factor, value.at.stride * factor);
}

struct value value_stored_at(struct position at)
{
	struct touched touched;

	if (layout_find(at, sizeof(u64), USED_AS_ANYTHING, &touched, NULL) != FITS ||
	    !touched.scalar || touched.scalar->kind != TYPE_POINTER)
		return UNKNOWN_VALUE;
	return value_pointer(type_pointee(touched.scalar), 0, false);
}

bool value_equals(struct value a, struct value b)
{
	return a.kind == b.kind && a.at.type == b.at.type && a.at.offset == b.at.offset &&
	       a.at.stride == b.at.stride && a.at.is_alone == b.at.is_alone && a.symbol == b.symbol;
}

static bool is_null(struct value value)
{
	return value.kind == VALUE_NUMBER && !value.at.offset && !value.at.stride;
}

static bool are_in_one_array(struct position a, struct position b)
{
	if (a.offset == b.offset)
		return true;

	s64 size = type_size(a.type);

	if (size && !a.is_alone && !a.type->is_endless && (a.offset - b.offset) % size == 0)
		return true;
	return layout_in_one_array(a.type, a.offset, b.offset);
}

/* Two classes may have a base in common, and two links a type. */
static struct value common_part(struct value a, struct value b)
{
	if (layout_contains(a.at, b.at) && !b.at.stride)
		return b;
	for (int i = 0; i < MAX_DESCENTS; i++) {
		if (!a.at.stride &&
		    (type_has_members(a.at.type) || a.at.type->kind == TYPE_POINTER) &&
		    layout_contains(b.at, a.at))
			return value_pointer(a.at.type, a.at.offset, false);
		if (!layout_descend(&a.at))
			break;
	}
	return UNKNOWN_VALUE;
}

struct value value_merge(struct value a, struct value b)
{
	if (!b.kind || value_equals(a, b) || (a.kind == VALUE_POINTER && is_null(b)))
		return a;
	if (!a.kind || (b.kind == VALUE_POINTER && is_null(a)))
		return b;
	if (a.kind != b.kind || a.kind == VALUE_FRAME)
		return UNKNOWN_VALUE;

	s64 stride = gcd(gcd(a.at.stride, b.at.stride), (s64)a.at.offset - b.at.offset);

	if (a.kind == VALUE_NUMBER)
		return stride == 1 ? UNKNOWN_VALUE : moved(value_constant(0), a.at.offset, stride);
	if (!type_equals(a.at.type, b.at.type))
		return common_part(a, b);
	a.at.is_alone &= b.at.is_alone;
	return are_in_one_array(a.at, b.at) ? moved(a, a.at.offset, stride) : common_part(a, b);
}

static bool points_inside(struct position at)
{
	return at.offset >= 0 && at.offset < type_size(at.type);
}

static bool are_apart(struct position a, struct position b)
{
	return !a.stride && !b.stride &&
	       (type_size(a.type) - a.offset <= -b.offset ||
		type_size(b.type) - b.offset <= -a.offset);
}

struct value value_of_both(struct value a, struct value b)
{
	if (a.kind != VALUE_POINTER || value_equals(a, b) || layout_contains(a.at, b.at))
		return a;
	if (layout_contains(b.at, a.at))
		return b;
	if (!are_apart(a.at, b.at))
		return UNKNOWN_VALUE;
	return points_inside(b.at) ? b : a;
}

struct value value_declared(struct value flowed, struct value variable)
{
	if (flowed.kind != VALUE_POINTER || variable.kind != VALUE_POINTER ||
	    value_equals(flowed, variable))
		return variable;
	if (type_equals(flowed.at.type, variable.at.type)) {
		s64 size = type_size(variable.at.type);
		s64 step = gcd(flowed.at.stride, (s64)flowed.at.offset - variable.at.offset);
		bool is_in_array =
			size && step && step % size == 0 && !variable.at.type->is_endless;

		return moved(variable, variable.at.offset, is_in_array ? size : 0);
	}
	if (layout_contains(flowed.at, variable.at) ||
	    (are_apart(flowed.at, variable.at) && points_inside(flowed.at)))
		return flowed;
	return variable;
}
