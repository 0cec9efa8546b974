/* C and C++ types, without their typedefs and qualifiers. Each is read when it is first needed. */
#pragma once

#include "types/index.h"

/* Sizes and offsets beyond this are taken for nonsense, which keeps their sums from overflowing. */
#define MAX_TYPE_BYTES ((s64)1 << 40)

enum type_kind {
	TYPE_INTEGER,
	TYPE_BYTE, /* a char, through which anything may be accessed */
	TYPE_FLOAT,
	TYPE_POINTER, /* or a reference */
	TYPE_ARRAY,
	TYPE_STRUCT,
	TYPE_UNION
};

struct member {
	const char *name; /* NULL for a base class, or an anonymous struct or union */
	struct type *type;
	s64 offset, size;
	bool is_bit_field; /* then it has the bytes that its bits are in */
	bool is_endless;   /* it ends in an array that may run past the struct's end */
};

struct type {
	struct type_table *types;
	enum type_kind kind;
	u64 id, name_id; /* the second may be that of a typedef */
	char *name;

	u64 target_id;	     /* of a pointer */
	struct type *target; /* of an array: the element */
	s64 size;	     /* 0 if it is unknown; use type_size() */
	bool is_laid_out, is_endless;
	ARRAY(struct member) members; /* use type_lay_out() first */
};

/* Set `index` in a zeroed struct. */
struct type_table {
	struct index *index;
	struct table by_id;
	ARRAY(struct type *) all;
	u32 depth; /* of the types that are being read */
};

void type_table_deinit(struct type_table *types);

/* The table owns it. It has the size and the name of the entry, and nothing else. */
struct type *type_create(struct type_table *types, enum type_kind kind, const struct die *die);

/* The type of a variable, or that a function returns. It is NULL for void and for the unknown. */
struct type *type_of(struct type_table *types, const struct die *die);
struct type *type_pointee(struct type *pointer);

/* Reads the members, from another unit if this one only declares the type. */
void type_lay_out(struct type *type);
s64 type_size(struct type *type);

const char *type_name(struct type *type);

/* Each unit has its own copy of a type. */
bool type_equals(struct type *a, struct type *b);

static inline bool type_has_members(const struct type *type)
{
	return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}
