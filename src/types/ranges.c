#include "types/ranges.h"

/* An entry may be longer, but its expression is then of no use. */
#define MAX_ENTRY_BYTES 128

static struct ranges list_of(const struct die *die, enum attribute_name name)
{
	const struct dwarf_unit *unit = die->unit;
	const struct attribute *attribute = &die->attributes[name];
	bool is_location = name == AT_LOCATION;
	enum section_name old = is_location ? DEBUG_LOC : DEBUG_RANGES;
	enum section_name new = is_location ? DEBUG_LOCLISTS : DEBUG_RNGLISTS;

	if (!die_has(die, name) || attribute->block)
		return (struct ranges){};

	struct ranges ranges = { .unit = unit,
				 .section = &unit->sections[unit->version < 5 ? old : new],
				 .next = attribute->value,
				 .base = unit->base_address,
				 .has_expressions = is_location };

	if (attribute->form == DW_FORM_loclistx || attribute->form == DW_FORM_rnglistx) {
		u64 table = is_location ? unit->locations_base : unit->ranges_base;
		struct bytes slot =
			section_read(ranges.section, table + attribute->value * unit->offset_size,
				     unit->offset_size);

		ranges.next = table + bytes_unsigned(&slot, unit->offset_size);
	}
	return ranges;
}

struct ranges ranges_of_code(const struct die *die)
{
	if (!die_has(die, AT_HIGH_PC))
		return list_of(die, AT_RANGES);

	u64 start = die_address(die, AT_LOW_PC);

	return (struct ranges){ .start = start,
				.end = die_address(die, AT_HIGH_PC) ?:
					       start + die_constant(die, AT_HIGH_PC),
				.is_single = true };
}

struct ranges ranges_of_location(const struct die *die)
{
	return list_of(die, AT_LOCATION);
}

enum entry {
	ENTRY_RANGE,
	ENTRY_BASE,
	ENTRY_END
};

static enum entry read_old_entry(struct ranges *ranges, struct bytes *bytes)
{
	u64 start = bytes_unsigned(bytes, 8), end = bytes_unsigned(bytes, 8);

	if (start == UINT64_MAX) {
		ranges->base = end;
		return ENTRY_BASE;
	}
	ranges->start = ranges->base + start;
	ranges->end = ranges->base + end;
	return start || end ? ENTRY_RANGE : ENTRY_END;
}

static enum entry read_entry(struct ranges *ranges, struct bytes *bytes)
{
	u64 kind = bytes_unsigned(bytes, 1);

	/* Range lists have the same kinds but for the default location, so the later ones shift. */
	if (!ranges->has_expressions && kind >= DW_LLE_default_location)
		kind++;
	switch (kind) {
	case DW_LLE_base_addressx:
		ranges->base = unit_address(ranges->unit, bytes_uleb128(bytes));
		return ENTRY_BASE;
	case DW_LLE_base_address:
		ranges->base = bytes_unsigned(bytes, 8);
		return ENTRY_BASE;
	case DW_LLE_startx_endx:
		ranges->start = unit_address(ranges->unit, bytes_uleb128(bytes));
		ranges->end = unit_address(ranges->unit, bytes_uleb128(bytes));
		return ENTRY_RANGE;
	case DW_LLE_startx_length:
		ranges->start = unit_address(ranges->unit, bytes_uleb128(bytes));
		ranges->end = ranges->start + bytes_uleb128(bytes);
		return ENTRY_RANGE;
	case DW_LLE_offset_pair:
		ranges->start = ranges->base + bytes_uleb128(bytes);
		ranges->end = ranges->base + bytes_uleb128(bytes);
		return ENTRY_RANGE;
	case DW_LLE_start_end:
		ranges->start = bytes_unsigned(bytes, 8);
		ranges->end = bytes_unsigned(bytes, 8);
		return ENTRY_RANGE;
	case DW_LLE_start_length:
		ranges->start = bytes_unsigned(bytes, 8);
		ranges->end = ranges->start + bytes_uleb128(bytes);
		return ENTRY_RANGE;
	default:
		return ENTRY_END;
	}
}

bool ranges_next(struct ranges *ranges)
{
	if (ranges->is_single) {
		ranges->is_single = false;
		return true;
	}
	while (ranges->section) {
		struct bytes bytes = section_read(ranges->section, ranges->next, MAX_ENTRY_BYTES);
		const u8 *start = bytes.next;
		bool is_old = ranges->unit->version < 5;
		enum entry entry =
			is_old ? read_old_entry(ranges, &bytes) : read_entry(ranges, &bytes);
		u32 length = 0;

		if (entry == ENTRY_RANGE && ranges->has_expressions)
			length = is_old ? bytes_unsigned(&bytes, 2) : bytes_uleb128(&bytes);
		if (entry == ENTRY_END || bytes.failed)
			break;
		ranges->next += bytes.next - start + length;
		ranges->expression = (struct bytes){ .next = bytes.next, .end = bytes.next };
		if (bytes_skip(&bytes, length))
			ranges->expression.end = bytes.next;
		if (entry == ENTRY_RANGE)
			return true;
	}
	ranges->section = NULL;
	return false;
}
