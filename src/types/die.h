/*
 * DWARF's units and entries, versions 2 to 5. libdw reads and inflates every section before it
 * answers anything; this reads a unit when one of its entries is first asked for.
 */
#pragma once

#include <dwarf.h>

#include "base/table.h"
#include "types/section.h"

/* An entry's id is its offset, plus this if it is in the file that dwz shares. No entry has id 0.
 */
#define IN_SHARED_FILE ((u64)1 << 40)

enum section_name {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_LINE_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_ARANGES,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_LOC,
	DEBUG_LOCLISTS,
	DEBUG_SECTIONS
};

struct dwarf_unit {
	struct dwarf *dwarf;
	struct section *sections;
	u64 start, root, end; /* ids */
	u64 abbreviations_offset;
	u8 version, offset_size;
	bool is_open;
	const u8 *bytes; /* NULL until more than its root is needed */
	const struct abbreviations *abbreviations;
	u64 base_address, strings_base, addresses_base, ranges_base, locations_base;
	struct unit_index *index; /* for types/index.h */
};

struct dwarf_file {
	struct section sections[DEBUG_SECTIONS];
	ARRAY(struct dwarf_unit *) units; /* in order, as far as they have been needed */
	struct table abbreviations;	  /* by offset */
};

struct dwarf {
	struct dwarf_file files[2]; /* its own, and the shared one */
	struct dwarf_unit *latest;
	size_t bytes_held;
};

/* The attributes that are kept. */
enum attribute_name {
	AT_IGNORED,
	AT_SIBLING,
	AT_NAME,
	AT_TYPE,
	AT_ORIGIN, /* an abstract origin, a specification or a call's origin */
	AT_DECLARATION,
	AT_LINE,
	AT_BYTE_SIZE,
	AT_ALIGNMENT,
	AT_ENCODING,
	AT_MEMBER_LOCATION,
	AT_BIT_SIZE,
	AT_BIT_OFFSET,
	AT_DATA_BIT_OFFSET,
	AT_COUNT,
	AT_UPPER_BOUND,
	AT_LOCATION,
	AT_FRAME_BASE,
	AT_LOW_PC,
	AT_HIGH_PC,
	AT_RANGES,
	AT_RETURN_PC,
	AT_NORETURN,
	AT_STRINGS_BASE,
	AT_ADDRESSES_BASE,
	AT_RANGES_BASE,
	AT_LOCATIONS_BASE,
	ATTRIBUTES
};

struct attribute {
	u32 form;
	u64 value;	 /* of a block, its length */
	const u8 *block; /* or an inline string */
};

struct die {
	struct dwarf_unit *unit;
	u64 id, after; /* the second is that of its first child, if it has children */
	u32 tag;       /* 0 for the entry that ends a list of children */
	bool has_children;
	u32 present;
	struct attribute attributes[ATTRIBUTES];
};

/* `dwarf` starts zeroed, and must not move. The descriptor must stay open. */
void dwarf_add_file(struct dwarf *dwarf, Elf *elf, int fd, bool is_shared);
void dwarf_deinit(struct dwarf *dwarf);

/* Returns the unit that holds an id, or NULL. A unit's `end` is in the next one. */
struct dwarf_unit *unit_at(struct dwarf *dwarf, u64 id);

/* Reads no more of the unit than that. */
bool unit_root(struct dwarf_unit *unit, struct die *root);
u64 unit_address(const struct dwarf_unit *unit, u64 index);

bool die_read(struct dwarf *dwarf, u64 id, struct die *die);
bool die_first_child(const struct die *parent, struct die *child);
bool die_next_sibling(struct die *die);

#define die_for_each_child(child, parent) \
	for (bool more = die_first_child(parent, child); more; more = die_next_sibling(child))

static inline bool die_has(const struct die *die, enum attribute_name name)
{
	return die->present >> name & 1;
}

bool die_has_constant(const struct die *die, enum attribute_name name);

/* These give 0 or NULL for an attribute that is absent, or of another class. */
u64 die_constant(const struct die *die, enum attribute_name name);
u64 die_address(const struct die *die, enum attribute_name name);
u64 die_reference(const struct die *die, enum attribute_name name);
struct bytes die_block(const struct die *die, enum attribute_name name);
const char *die_name(const struct die *die);

/* Moves along the entry's origins to the first that has the attribute. */
bool die_inherit(struct die *die, enum attribute_name name);
