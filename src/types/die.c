#include "types/die.h"

#include "base/reach.h"

/* This is read with a header, since going back for the root would inflate a whole span again. */
#define HEADER_AND_ROOT_BYTES 256
#define USUAL_ROOT_BYTES 200
#define MAX_ROOT_BYTES (4 * KIB)
#define MAX_ABBREVIATION_BYTES 512
#define MAX_ABBREVIATION_CODE 65536
#define MAX_ORIGINS 8

struct attribute_spec {
	u32 name, form;
	u64 constant;
};

struct abbreviation {
	u32 tag, first_spec, spec_count;
	bool has_children;
};

struct abbreviations {
	ARRAY(struct abbreviation) by_code;
	ARRAY(struct attribute_spec) specs;
};

void dwarf_add_file(struct dwarf *dwarf, Elf *elf, int fd, bool is_shared)
{
	static const char *const names[DEBUG_SECTIONS] = {
		[DEBUG_INFO] = ".debug_info",
		[DEBUG_ABBREV] = ".debug_abbrev",
		[DEBUG_STR] = ".debug_str",
		[DEBUG_LINE_STR] = ".debug_line_str",
		[DEBUG_STR_OFFSETS] = ".debug_str_offsets",
		[DEBUG_ADDR] = ".debug_addr",
		[DEBUG_ARANGES] = ".debug_aranges",
		[DEBUG_RANGES] = ".debug_ranges",
		[DEBUG_RNGLISTS] = ".debug_rnglists",
		[DEBUG_LOC] = ".debug_loc",
		[DEBUG_LOCLISTS] = ".debug_loclists",
	};

	for (size_t i = 0; i < DEBUG_SECTIONS; i++)
		section_init(&dwarf->files[is_shared].sections[i], elf, fd, names[i],
			     &dwarf->bytes_held);
}

static void destroy_abbreviations(void *value)
{
	struct abbreviations *table = value;

	free(table->by_code.items);
	free(table->specs.items);
	free(table);
}

void dwarf_deinit(struct dwarf *dwarf)
{
	for (struct dwarf_file *file = dwarf->files; file < dwarf->files + 2; file++) {
		for (size_t i = 0; i < DEBUG_SECTIONS; i++)
			section_deinit(&file->sections[i]);
		array_for_each(unit, &file->units)
			free(*unit);
		free(file->units.items);
		table_clear(&file->abbreviations, destroy_abbreviations);
	}
}

static enum attribute_name kept_as(u64 name)
{
	static const u8 kept[] = {
		[DW_AT_sibling] = AT_SIBLING,
		[DW_AT_name] = AT_NAME,
		[DW_AT_type] = AT_TYPE,
		[DW_AT_abstract_origin] = AT_ORIGIN,
		[DW_AT_specification] = AT_ORIGIN,
		[DW_AT_call_origin] = AT_ORIGIN,
		[DW_AT_declaration] = AT_DECLARATION,
		[DW_AT_decl_line] = AT_LINE,
		[DW_AT_byte_size] = AT_BYTE_SIZE,
		[DW_AT_alignment] = AT_ALIGNMENT,
		[DW_AT_encoding] = AT_ENCODING,
		[DW_AT_data_member_location] = AT_MEMBER_LOCATION,
		[DW_AT_bit_size] = AT_BIT_SIZE,
		[DW_AT_bit_offset] = AT_BIT_OFFSET,
		[DW_AT_data_bit_offset] = AT_DATA_BIT_OFFSET,
		[DW_AT_count] = AT_COUNT,
		[DW_AT_upper_bound] = AT_UPPER_BOUND,
		[DW_AT_location] = AT_LOCATION,
		[DW_AT_frame_base] = AT_FRAME_BASE,
		[DW_AT_low_pc] = AT_LOW_PC,
		[DW_AT_high_pc] = AT_HIGH_PC,
		[DW_AT_ranges] = AT_RANGES,
		[DW_AT_call_return_pc] = AT_RETURN_PC,
		[DW_AT_noreturn] = AT_NORETURN,
		[DW_AT_str_offsets_base] = AT_STRINGS_BASE,
		[DW_AT_addr_base] = AT_ADDRESSES_BASE,
		[DW_AT_rnglists_base] = AT_RANGES_BASE,
		[DW_AT_loclists_base] = AT_LOCATIONS_BASE,
	};

	return name < ARRAY_SIZE(kept) ? kept[name] : AT_IGNORED;
}

static bool read_abbreviation(struct abbreviations *table, struct bytes *bytes)
{
	u64 code = bytes_uleb128(bytes);

	if (!code || code > MAX_ABBREVIATION_CODE)
		return false;

	struct abbreviation entry = { .tag = bytes_uleb128(bytes),
				      .first_spec = table->specs.count };

	entry.has_children = bytes_unsigned(bytes, 1);
	for (;; entry.spec_count++) {
		u64 name = bytes_uleb128(bytes), form = bytes_uleb128(bytes);
		u64 constant = form == DW_FORM_implicit_const ? bytes_sleb128(bytes) : 0;

		if (!form)
			break;
		array_push(&table->specs, (struct attribute_spec){ .name = kept_as(name),
								   .form = form,
								   .constant = constant });
	}
	*array_reach(&table->by_code, code) = entry;
	return !bytes->failed;
}

static const struct abbreviations *abbreviations_of(const struct dwarf_unit *unit)
{
	struct dwarf_file *file = &unit->dwarf->files[unit->start >= IN_SHARED_FILE];
	struct abbreviations *table = table_get(&file->abbreviations, unit->abbreviations_offset);

	if (table)
		return table;
	table = xcalloc(1, sizeof(*table));
	table_put(&file->abbreviations, unit->abbreviations_offset, table);
	for (u64 at = unit->abbreviations_offset; unit->dwarf->bytes_held < MAX_SECTION_BYTES;) {
		struct bytes bytes =
			section_read(&file->sections[DEBUG_ABBREV], at, MAX_ABBREVIATION_BYTES);
		const u8 *start = bytes.next;

		if (!read_abbreviation(table, &bytes))
			break;
		at += bytes.next - start;
	}
	unit->dwarf->bytes_held += table->specs.capacity * sizeof(*table->specs.items) +
				   table->by_code.capacity * sizeof(*table->by_code.items);
	return table;
}

static bool add_unit(struct dwarf *dwarf, struct dwarf_file *file, u64 id)
{
	struct section *info = &file->sections[DEBUG_INFO];
	struct bytes bytes = section_read(info, id % IN_SHARED_FILE, HEADER_AND_ROOT_BYTES);
	const u8 *start = bytes.next;
	struct dwarf_unit unit = {
		.dwarf = dwarf, .sections = file->sections, .start = id, .offset_size = 4
	};
	u64 length = bytes_unsigned(&bytes, 4);

	if (length == UINT32_MAX) {
		unit.offset_size = 8;
		length = bytes_unsigned(&bytes, 8);
	}
	if (bytes.failed || !range_fits(bytes.next - info->memory, length, info->size))
		return false;
	unit.end = id + (bytes.next - start) + length;
	unit.version = bytes_unsigned(&bytes, 2);

	u8 kind = unit.version >= 5 ? bytes_unsigned(&bytes, 2) : DW_UT_compile;

	unit.abbreviations_offset = bytes_unsigned(&bytes, unit.offset_size);
	if (unit.version < 5)
		bytes_skip(&bytes, 1);
	else if (kind == DW_UT_type)
		bytes_skip(&bytes, sizeof(u64) + unit.offset_size);
	else if (kind == DW_UT_skeleton)
		bytes_skip(&bytes, sizeof(u64));
	unit.root = id + (bytes.next - start);
	if (bytes.failed || unit.root > unit.end)
		return false;
	array_push(&file->units, xclone(&unit, sizeof(unit)));
	return true;
}

static int compare_with_unit(const void *key, const void *item)
{
	u64 id = *(const u64 *)key;
	const struct dwarf_unit *unit = *(struct dwarf_unit *const *)item;

	return id < unit->start ? -1 : id >= unit->end;
}

struct dwarf_unit *unit_at(struct dwarf *dwarf, u64 id)
{
	if (dwarf->latest && !compare_with_unit(&id, &dwarf->latest))
		return dwarf->latest;

	struct dwarf_file *file = &dwarf->files[id >= IN_SHARED_FILE];
	u64 first = id >= IN_SHARED_FILE ? IN_SHARED_FILE : 0;

	if (id - first >= file->sections[DEBUG_INFO].size)
		return NULL;
	for (;;) {
		u64 reached =
			file->units.count ? file->units.items[file->units.count - 1]->end : first;

		if (id < reached)
			break;
		if (!add_unit(dwarf, file, reached))
			return NULL;
	}
	dwarf->latest =
		*(struct dwarf_unit **)bsearch(&id, file->units.items, file->units.count,
					       sizeof(struct dwarf_unit *), compare_with_unit);
	return dwarf->latest;
}

static u64 read_block(struct bytes *bytes, u64 length, struct attribute *attribute)
{
	attribute->block = bytes_skip(bytes, length);
	return length;
}

static u64 read_value(const struct dwarf_unit *unit, struct bytes *bytes,
		      struct attribute *attribute)
{
	switch (attribute->form) {
	case DW_FORM_flag_present:
		return 1;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return bytes_unsigned(bytes, 1);
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return bytes_unsigned(bytes, 2);
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return bytes_unsigned(bytes, 3);
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return bytes_unsigned(bytes, 4);
	case DW_FORM_addr:
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return bytes_unsigned(bytes, 8);
	case DW_FORM_ref_addr:
		return bytes_unsigned(bytes, unit->version == 2 ? 8 : unit->offset_size);
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return bytes_unsigned(bytes, unit->offset_size);
	case DW_FORM_sdata:
		return bytes_sleb128(bytes);
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
		return bytes_uleb128(bytes);
	case DW_FORM_string:
		return read_block(bytes,
				  strnlen((const char *)bytes->next, bytes->end - bytes->next) + 1,
				  attribute);
	case DW_FORM_data16:
		return read_block(bytes, 16, attribute);
	case DW_FORM_block1:
		return read_block(bytes, bytes_unsigned(bytes, 1), attribute);
	case DW_FORM_block2:
		return read_block(bytes, bytes_unsigned(bytes, 2), attribute);
	case DW_FORM_block4:
		return read_block(bytes, bytes_unsigned(bytes, 4), attribute);
	case DW_FORM_block:
	case DW_FORM_exprloc:
		return read_block(bytes, bytes_uleb128(bytes), attribute);
	default:
		bytes->failed = true;
		return 0;
	}
}

static bool parse(struct dwarf_unit *unit, u64 id, struct bytes bytes, struct die *die)
{
	const struct abbreviations *table = unit->abbreviations;
	const u8 *start = bytes.next;
	u64 code = bytes_uleb128(&bytes);

	if (bytes.failed || (code && code >= table->by_code.count))
		return false;

	struct abbreviation entry = code ? table->by_code.items[code] : (struct abbreviation){};

	die->unit = unit;
	die->id = id;
	die->tag = entry.tag;
	die->has_children = entry.has_children;
	die->present = 0;
	for (u32 i = 0; i < entry.spec_count; i++) {
		const struct attribute_spec *spec = &table->specs.items[entry.first_spec + i];
		struct attribute *attribute = &die->attributes[spec->name];

		*attribute = (struct attribute){ .form = spec->form, .value = spec->constant };
		if (spec->form == DW_FORM_indirect)
			attribute->form = bytes_uleb128(&bytes);
		if (spec->form != DW_FORM_implicit_const)
			attribute->value = read_value(unit, &bytes, attribute);
		die->present |= 1U << spec->name;
	}
	die->after = id + (bytes.next - start);
	return !bytes.failed;
}

static u64 raw_value(const struct die *die, enum attribute_name name)
{
	return die_has(die, name) ? die->attributes[name].value : 0;
}

static bool parse_root(struct dwarf_unit *unit, u64 length, struct die *root)
{
	return parse(unit, unit->root,
		     section_read(&unit->sections[DEBUG_INFO], unit->root % IN_SHARED_FILE,
				  MIN(unit->end - unit->root, length)),
		     root);
}

bool unit_root(struct dwarf_unit *unit, struct die *root)
{
	unit->abbreviations = abbreviations_of(unit);
	if (!parse_root(unit, USUAL_ROOT_BYTES, root) && !parse_root(unit, MAX_ROOT_BYTES, root))
		return false;
	unit->strings_base = raw_value(root, AT_STRINGS_BASE);
	unit->addresses_base = raw_value(root, AT_ADDRESSES_BASE);
	unit->ranges_base = raw_value(root, AT_RANGES_BASE);
	unit->locations_base = raw_value(root, AT_LOCATIONS_BASE);
	unit->base_address = die_address(root, AT_LOW_PC);
	return true;
}

static bool read_in_unit(struct dwarf_unit *unit, u64 id, struct die *die)
{
	if (!unit->is_open && unit_root(unit, die))
		unit->bytes = section_read(&unit->sections[DEBUG_INFO],
					   unit->start % IN_SHARED_FILE, unit->end - unit->start)
				      .next;
	unit->is_open = true;
	return unit->bytes && id >= unit->root && id < unit->end &&
	       parse(unit, id,
		     (struct bytes){ .next = unit->bytes + (id - unit->start),
				     .end = unit->bytes + (unit->end - unit->start) },
		     die);
}

bool die_read(struct dwarf *dwarf, u64 id, struct die *die)
{
	struct dwarf_unit *unit = id ? unit_at(dwarf, id) : NULL;

	return unit && read_in_unit(unit, id, die);
}

bool die_first_child(const struct die *parent, struct die *child)
{
	return parent->has_children && read_in_unit(parent->unit, parent->after, child) &&
	       child->tag;
}

bool die_next_sibling(struct die *die)
{
	u64 depth = 0;

	do {
		u64 sibling = die_reference(die, AT_SIBLING);

		if (!die->tag)
			depth--;
		else if (die->has_children && sibling < die->after)
			depth++;
		if (!read_in_unit(die->unit, MAX(sibling, die->after), die))
			return false;
	} while (depth);
	return die->tag;
}

static u32 form_of(const struct die *die, enum attribute_name name)
{
	return die_has(die, name) ? die->attributes[name].form : 0;
}

bool die_has_constant(const struct die *die, enum attribute_name name)
{
	switch (form_of(die, name)) {
	case DW_FORM_data1:
	case DW_FORM_data2:
	case DW_FORM_data4:
	case DW_FORM_data8:
	case DW_FORM_sdata:
	case DW_FORM_udata:
	case DW_FORM_implicit_const:
		return true;
	default:
		return false;
	}
}

u64 die_constant(const struct die *die, enum attribute_name name)
{
	return die_has_constant(die, name) ? die->attributes[name].value : 0;
}

static u64 read_item(struct section *section, u64 base, u64 index, size_t size)
{
	struct bytes bytes = section_read(section, base + index * size, size);

	return bytes_unsigned(&bytes, size);
}

u64 unit_address(const struct dwarf_unit *unit, u64 index)
{
	return read_item(&unit->sections[DEBUG_ADDR], unit->addresses_base, index, sizeof(u64));
}

u64 die_address(const struct die *die, enum attribute_name name)
{
	switch (form_of(die, name)) {
	case DW_FORM_addr:
		return raw_value(die, name);
	case DW_FORM_addrx:
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return unit_address(die->unit, raw_value(die, name));
	default:
		return 0;
	}
}

u64 die_reference(const struct die *die, enum attribute_name name)
{
	switch (form_of(die, name)) {
	case DW_FORM_ref1 ... DW_FORM_ref_udata:
		return die->unit->start + raw_value(die, name);
	case DW_FORM_ref_addr:
		return (die->unit->start & IN_SHARED_FILE) + raw_value(die, name);
	case DW_FORM_GNU_ref_alt:
		return IN_SHARED_FILE + raw_value(die, name);
	default:
		return 0;
	}
}

struct bytes die_block(const struct die *die, enum attribute_name name)
{
	const struct attribute *attribute = &die->attributes[name];

	if (!die_has(die, name) || !attribute->block)
		return (struct bytes){ .failed = true };
	return (struct bytes){ .next = attribute->block,
			       .end = attribute->block + attribute->value };
}

const char *die_name(const struct die *die)
{
	const struct dwarf_unit *unit = die->unit;
	u64 value = raw_value(die, AT_NAME);

	switch (form_of(die, AT_NAME)) {
	case DW_FORM_string:
		return (const char *)die->attributes[AT_NAME].block;
	case DW_FORM_strp:
		return section_string(&unit->sections[DEBUG_STR], value);
	case DW_FORM_line_strp:
		return section_string(&unit->sections[DEBUG_LINE_STR], value);
	case DW_FORM_GNU_strp_alt:
		return section_string(&unit->dwarf->files[1].sections[DEBUG_STR], value);
	case DW_FORM_strx:
	case DW_FORM_strx1 ... DW_FORM_strx4:
		return section_string(&unit->sections[DEBUG_STR],
				      read_item(&unit->sections[DEBUG_STR_OFFSETS],
						unit->strings_base, value, unit->offset_size));
	default:
		return NULL;
	}
}

bool die_inherit(struct die *die, enum attribute_name name)
{
	for (int i = 0; i < MAX_ORIGINS && !die_has(die, name); i++) {
		if (!die_read(die->unit->dwarf, die_reference(die, AT_ORIGIN), die))
			return false;
	}
	return die_has(die, name);
}
