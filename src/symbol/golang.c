#include "symbol/golang.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_OUTERMOST 1
#define FLAG_WRITES_SP 2

struct header {
	u32 magic;
	u8 padding[2], instruction_size, pointer_size;
	u64 function_count, file_count, text;
	u64 names, units, files, value_tables, functions;
};

/* Offsets in a function's record. Go 1.20 added a word before the flags. */
enum {
	RECORD_NAME = 4,
	RECORD_FRAME_SIZES = 16,
	RECORD_FLAGS_1_18 = 37,
	RECORD_FLAGS_1_20 = 41
};

void go_table_init(struct go_table *table, const u8 *bytes, size_t size, u64 default_text)
{
	struct header header;

	*table = (struct go_table){};
	if (size < sizeof(header))
		return;
	memcpy(&header, bytes, sizeof(header));
	if ((header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) ||
	    header.pointer_size != sizeof(u64) || header.function_count > size ||
	    !range_fits(header.functions, header.function_count * 2 * sizeof(u32) + sizeof(u32),
			size) ||
	    header.names > size || header.value_tables > size || !(header.text | default_text))
		return;
	*table = (struct go_table){
		.bytes = bytes,
		.size = size,
		.text = header.text ?: default_text,
		.function_count = header.function_count,
		.names = header.names,
		.value_tables = header.value_tables,
		.functions = header.functions,
		.instruction_size = header.instruction_size,
		.flag_offset = header.magic == MAGIC_1_18 ? RECORD_FLAGS_1_18 : RECORD_FLAGS_1_20,
	};
}

void go_table_load(struct go_table *table, Elf *elf)
{
	GElf_Shdr header, text;
	const Elf_Data *data = elf_section_data(elf, ".gopclntab", &header) ?:
				       elf_section_data(elf, ".data.rel.ro.gopclntab", &header);

	if (!data)
		return;

	/*
	 * Where the table does not say, Go's code starts .text, unless a C linker put its own
	 * first.
	 */
	bool starts_text =
		elf_find_section(elf, ".text", &text) && !elf_find_section(elf, ".init", &header);

	go_table_init(table, data->d_buf, data->d_size, starts_text ? text.sh_addr : 0);
}

static u32 word_at(const struct go_table *table, u64 offset)
{
	u32 word = 0;

	if (range_fits(offset, sizeof(word), table->size))
		memcpy(&word, table->bytes + offset, sizeof(word));
	return word;
}

static u32 read_varint(const struct go_table *table, u64 *offset)
{
	u32 value = 0;

	for (u32 shift = 0; shift < 32 && *offset < table->size; shift += 7) {
		u8 byte = table->bytes[(*offset)++];

		value |= (u32)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

/* The table is a run of pairs: a zigzag change of the value, and the length that it holds for. */
static s32 frame_size_at(const struct go_table *table, u32 start, u64 into_function)
{
	u64 offset = table->value_tables + start, covered = 0;
	u32 value = -1, change;

	while (start && (change = read_varint(table, &offset))) {
		value += change & 1 ? ~(change >> 1) : change >> 1;
		covered += (u64)read_varint(table, &offset) * table->instruction_size;
		if (into_function < covered)
			return (s32)value;
	}
	return -1;
}

static u64 entry_of(const struct go_table *table, u64 index)
{
	return table->text + word_at(table, table->functions + index * 2 * sizeof(u32));
}

bool go_table_find(const struct go_table *table, u64 address, struct go_function *function)
{
	u64 low = 0, high = table->function_count;

	if (!high || address < entry_of(table, 0) || address >= entry_of(table, high))
		return false;
	while (high - low > 1) {
		u64 middle = (low + high) / 2;

		*(entry_of(table, middle) <= address ? &low : &high) = middle;
	}

	u64 record =
		table->functions + word_at(table, table->functions + (2 * low + 1) * sizeof(u32));
	u64 name = table->names + word_at(table, record + RECORD_NAME),
	    start = entry_of(table, low);
	u8 flags = word_at(table, record + table->flag_offset);

	if (name >= table->size || !memchr(table->bytes + name, '\0', table->size - name))
		return false;
	*function = (struct go_function){
		.name = (const char *)table->bytes + name,
		.start = start,
		.size = entry_of(table, low + 1) - start,
		.is_outermost = flags & FLAG_OUTERMOST,
		.switches_stack = flags & FLAG_WRITES_SP,
		.frame_size = frame_size_at(table, word_at(table, record + RECORD_FRAME_SIZES),
					    address - start),
	};
	return true;
}

bool go_table_get(const struct go_table *table, u64 index, struct go_function *function)
{
	return go_table_find(table, entry_of(table, index), function);
}
