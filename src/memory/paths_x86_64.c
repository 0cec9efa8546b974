#include "memory/paths.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "memory/lift_x86_64.h"

#define MAX_PATH_LENGTH 24
#define MAX_TABLE_ENTRIES 65536
#define MAX_STRANGERS 8
#define NO_TARGET UINT32_MAX

enum flow {
	FLOWS_ON,
	FLOW_ENDS,   /* a jump, a return or a trap */
	FLOW_LEAVES, /* a call or a system call, after which nothing is known */
};

struct outline_entry {
	u32 offset, target;
	u8 length, flow;
	bool is_padding, is_target;
	bool is_case; /* a jump table leads here */
};

struct outline {
	u64 start;
	u32 count;
	struct outline_entry entries[];
};

static ZydisDecoder new_decoder(void)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return decoder;
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
	ZydisInstructionCategory category = decoded->meta.category;

	if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_UD2)
		return FLOW_ENDS;
	return category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_SYSCALL ||
			       category == ZYDIS_CATEGORY_INTERRUPT ?
		       FLOW_LEAVES :
		       FLOWS_ON;
}

static int compare_offset(const void *offset, const void *entry)
{
	return COMPARE(*(const u32 *)offset, ((const struct outline_entry *)entry)->offset);
}

static struct outline_entry *entry_at(const struct outline *outline, u32 offset)
{
	return bsearch(&offset, outline->entries, outline->count, sizeof(*outline->entries),
		       compare_offset);
}

/* Alignment after a jump is never run, so nothing falls out of it. */
static void mark_flow(struct outline *outline)
{
	for (u32 i = 0; i < outline->count; i++) {
		struct outline_entry *target =
			outline->entries[i].target == NO_TARGET ?
				NULL :
				entry_at(outline, outline->entries[i].target);

		if (target)
			target->is_target = true;
	}
	for (struct outline_entry *entry = outline->entries + 1;
	     entry < outline->entries + outline->count; entry++) {
		if (entry->is_padding && !entry->is_target && !entry->is_case &&
		    entry[-1].flow == FLOW_ENDS)
			entry->flow = FLOW_ENDS;
	}
}

/* Returns the address of what may be a jump table: `lea table(%rip)`, or `table(,%index,8)`. */
static u64 table_in(const ZydisDecodedInstruction *decoded, u64 next_address)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;

	if (raw->modrm.mod || raw->disp.size != 32)
		return 0;
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_SIB)
		return raw->sib.scale == 3 ? raw->disp.value : 0;
	return decoded->mnemonic == ZYDIS_MNEMONIC_LEA ? next_address + raw->disp.value : 0;
}

/* Entries are addresses, or 32-bit distances from the table. Marking too many only loses paths. */
static void mark_cases(struct outline *outline, const struct function_code *code, u64 table,
		       size_t entry_size, u32 *entries_left)
{
	u32 strangers = 0;

	for (u64 at = table, value = 0;
	     *entries_left && code->read_table(code->context, at, &value, entry_size);
	     at += entry_size, --*entries_left) {
		u64 offset = (entry_size == sizeof(u64) ? value : table + (s32)value) - code->start;
		struct outline_entry *entry =
			offset < code->size ? entry_at(outline, offset) : NULL;

		if (entry)
			entry->is_case = true;
		/* A case may be in the function's cold part, so one stranger does not end a table.
		 */
		strangers = entry ? 0 : strangers + 1;
		if (strangers == MAX_STRANGERS)
			return;
	}
}

struct outline *outline_create(const struct function_code *code)
{
	ZydisDecoder decoder = new_decoder();
	ZydisDecodedInstruction decoded;
	struct buffer block = {};
	ARRAY(u64) tables = {};
	u32 count = 0, entries_left = MAX_TABLE_ENTRIES;
	bool jumps_indirectly = false;

	buffer_add(&block, &(struct outline){ code->start }, offsetof(struct outline, entries));
	for (u32 at = 0; at < code->size &&
			 ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
				 &decoder, NULL, code->bytes + at, code->size - at, &decoded));
	     at += decoded.length, count++) {
		bool jumps = decoded.raw.imm[0].is_relative &&
			     decoded.meta.category != ZYDIS_CATEGORY_CALL;
		struct outline_entry entry = {
			at, jumps ? at + decoded.length + decoded.raw.imm[0].value.s : NO_TARGET,
			decoded.length, flow_of(&decoded), decoded.mnemonic == ZYDIS_MNEMONIC_NOP
		};
		u64 table = table_in(&decoded, code->start + at + decoded.length);

		buffer_add(&block, &entry, sizeof(entry));
		jumps_indirectly |= !jumps && decoded.mnemonic == ZYDIS_MNEMONIC_JMP;
		if (table && code->read_table)
			array_push(&tables, table);
	}

	struct outline *outline = xrealloc(block.data, MAX(block.length, sizeof(*outline)));

	outline->count = count;
	for (size_t i = 0; jumps_indirectly && i < tables.count; i++) {
		mark_cases(outline, code, tables.items[i], sizeof(s32), &entries_left);
		mark_cases(outline, code, tables.items[i], sizeof(u64), &entries_left);
	}
	free(tables.items);
	mark_flow(outline);
	return outline;
}

struct search {
	const struct outline *outline;
	u64 address;
	code_fetcher *fetch;
	void *context;
	bool failed;

	struct instruction path[MAX_PATH_LENGTH]; /* the latest first */
	struct recipe recipe;
	struct paths header;
	u32 promised; /* paths that are finished or certain to be */
	struct buffer block;
};

static bool decode(struct search *search, const struct outline_entry *entry,
		   struct instruction *instruction)
{
	ZydisDecoder decoder = new_decoder();
	u8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];

	instruction->address = search->outline->start + entry->offset;
	search->failed |=
		!search->fetch(search->context, instruction->address, bytes, entry->length) ||
		!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, entry->length,
						     &instruction->decoded, instruction->operands));
	return !search->failed;
}

/* Returns how many instructions can run just before `entry`, or 0 if something unseen can. */
static size_t find_predecessors(const struct outline *outline, const struct outline_entry *entry,
				const struct outline_entry *found[MAX_PATHS])
{
	size_t count = 0;

	if (entry == outline->entries || entry->is_case || entry[-1].flow == FLOW_LEAVES)
		return 0;
	if (entry[-1].flow == FLOWS_ON)
		found[count++] = entry - 1;
	for (u32 i = 0; entry->is_target && i < outline->count; i++) {
		if (outline->entries[i].target != entry->offset)
			continue;
		if (count == MAX_PATHS)
			return 0;
		found[count++] = &outline->entries[i];
	}
	return count;
}

/* The CPU fuses a comparison with the jump after it, so the interrupt comes after both. */
static size_t find_culprit(const struct instruction *path, size_t length)
{
	if (lift_accesses_memory(&path[0]))
		return 0;

	bool is_fused = length > 1 && path[0].decoded.meta.category == ZYDIS_CATEGORY_COND_BR &&
			path[1].decoded.cpu_flags && path[1].decoded.cpu_flags->modified;

	return is_fused && lift_accesses_memory(&path[1]) ? 1 : length;
}

static u32 store_recipe(struct search *search)
{
	u32 offset = search->block.length;

	buffer_add(&search->block, &search->recipe, recipe_size(&search->recipe));
	return offset;
}

static void finish_path(struct search *search, size_t length)
{
	struct path *path = &search->header.all[search->header.count++];
	size_t culprit = find_culprit(search->path, length);

	lift_path(&search->recipe, search->path, length, culprit, search->address);
	path->recipe = store_recipe(search);
	if (culprit < length) {
		path->access = search->path[culprit].address;
		lift_ahead(&search->recipe, &search->path[culprit], 1);
		path->upcoming = store_recipe(search);
	}
}

static bool is_sufficient(struct search *search, size_t length)
{
	lift_path(&search->recipe, search->path, length, find_culprit(search->path, length),
		  search->address);
	return recipe_is_sufficient(&search->recipe);
}

/*
 * Extends the path back from `entry`. It forks only while the address is not yet known. Once there
 * are several paths each goes on as far as it can, since its branches may rule it out.
 */
static void extend(struct search *search, const struct outline_entry *entry, size_t length)
{
	const struct outline_entry *before[MAX_PATHS];
	size_t count =
		length < MAX_PATH_LENGTH ? find_predecessors(search->outline, entry, before) : 0;
	bool may_be_fused = length == 1 && count == 1 &&
			    search->path[0].decoded.meta.category == ZYDIS_CATEGORY_COND_BR;
	bool is_string =
		length && search->path[length - 1].decoded.meta.category == ZYDIS_CATEGORY_STRINGOP;
	bool could_stop = length && !may_be_fused && (count > 1 || search->promised == 1);

	if (!count || is_string || search->promised + count - 1 > MAX_PATHS - 1 ||
	    (could_stop && is_sufficient(search, length))) {
		if (length)
			finish_path(search, length);
		return;
	}
	search->promised += count - 1;
	for (size_t i = 0; i < count && decode(search, before[i], &search->path[length]); i++)
		extend(search, before[i], length + 1);
}

/* A `rep` instruction is interrupted in its middle, with its pointers at the next item. */
static void add_string_move(struct search *search, const struct outline_entry *entry)
{
	const struct instruction *here = &search->path[0];

	if (!decode(search, entry, &search->path[0]) ||
	    here->decoded.meta.category != ZYDIS_CATEGORY_STRINGOP ||
	    !(here->decoded.attributes &
	      (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)))
		return;
	lift_ahead(&search->recipe, here, 1);

	u32 recipe = store_recipe(search);

	search->header.all[search->header.count++] = (struct path){ here->address, recipe, recipe };
	search->header.is_in_string_move = true;
}

/* Guesses that a loop goes round again and is not left. Each sample's registers check the guess. */
static const struct outline_entry *likely_successor(const struct outline *outline,
						    const struct outline_entry *entry)
{
	if (entry->target != NO_TARGET &&
	    (entry->flow == FLOW_ENDS || entry->target <= entry->offset))
		return entry_at(outline, entry->target);
	return entry->flow == FLOWS_ON ? entry_at(outline, entry->offset + entry->length) : NULL;
}

/* Returns the recipe for the way from `entry` round to `access`, or 0 if there is no short one. */
static u32 find_next_run(struct search *search, const struct outline_entry *entry, u64 access)
{
	for (size_t length = 1;
	     entry && length <= MAX_PATH_LENGTH && decode(search, entry, &search->path[length - 1]);
	     length++, entry = likely_successor(search->outline, entry)) {
		if (search->path[length - 1].address == access)
			return lift_ahead(&search->recipe, search->path, length) ?
				       store_recipe(search) :
				       0;
	}
	return 0;
}

static void add_next_runs(struct search *search, const struct outline_entry *entry)
{
	for (struct path *path = search->header.all;
	     path < search->header.all + search->header.count; path++) {
		if (!recipe_is_sufficient(
			    paths_recipe((const void *)search->block.data, path->recipe)))
			path->next_run = find_next_run(search, entry, path->access);
	}
}

struct paths *paths_create(const struct outline *outline, u64 address, code_fetcher *fetch,
			   void *context)
{
	AUTO_FREE struct search *search = xrealloc(NULL, sizeof(*search));
	const struct outline_entry *entry = entry_at(outline, address - outline->start);

	search->outline = outline;
	search->address = address;
	search->fetch = fetch;
	search->context = context;
	search->failed = false;
	search->header = (struct paths){};
	search->promised = 1;
	search->block = (struct buffer){};
	buffer_add(&search->block, &search->header, sizeof(search->header));
	if (entry) {
		add_string_move(search, entry);
		extend(search, entry, 0);
		add_next_runs(search, entry);
	}
	if (search->failed)
		search->header = (struct paths){};
	memcpy(search->block.data, &search->header, sizeof(search->header));
	return xrealloc(search->block.data, search->block.length);
}
