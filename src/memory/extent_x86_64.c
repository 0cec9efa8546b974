#include "memory/extent.h"

#include "memory/lift_x86_64.h"

#define MAX_FUNCTION_BYTES (64 * KIB)
#define MAX_CALL_DEPTH 3
#define MAX_INSTRUCTIONS_PER_CLASS 100000
#define MAX_CACHED_FUNCTIONS (1 << 18)
#define SIZED_DELETE "_ZdlPvm"
#define SI 6
#define DI 7
#define CALLER_SAVED 0x0fc7

/* What one function shows of the object in its first argument. */
struct extent {
	s64 reach;
	s64 deleted_end; /* where the block that it frees ends, or 0 */
};

struct value {
	enum {
		UNKNOWN,
		CONSTANT,
		INTO_OBJECT,
		FROM_OBJECT, /* a word of it, which may be a vtable pointer */
		FROM_VTABLE, /* a word that such a word points to */
	} kind;
	s32 number; /* the constant, or the offset */
};

/* A place in a function, and what the registers hold on one way there. */
struct cursor {
	u64 address;
	struct value registers[GENERAL_REGISTERS];
	bool has_compared_function;
};

struct survey {
	struct extents *extents;
	struct words *words;
	ZydisDecoder decoder;
	u32 instructions_left;
};

struct walk {
	struct survey *survey;
	u32 depth;
	u64 start, size;
	u8 *code, *is_visited;
	ARRAY(struct cursor) pending;
	struct extent found;
};

static struct extent extent_of_function(struct survey *survey, u64 address, u32 depth);

/* Returns -1 for any but a general register. */
static int number_of(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ?
		       (int)(whole - ZYDIS_REGISTER_RAX) :
		       -1;
}

static struct value held_in(const struct cursor *cursor, ZydisRegister name)
{
	if (ZydisRegisterGetClass(name) != ZYDIS_REGCLASS_GPR64)
		return (struct value){};
	return cursor->registers[number_of(name)];
}

static struct value moved(struct value pointer, s64 distance)
{
	s32 offset;

	if (pointer.kind != INTO_OBJECT ||
	    __builtin_add_overflow(pointer.number, distance, &offset))
		return (struct value){};
	return (struct value){ INTO_OBJECT, offset };
}

static struct value address_of(const struct cursor *cursor, const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index)
		return (struct value){};
	return moved(held_in(cursor, operand->mem.base), operand->mem.disp.value);
}

static struct value value_of(const struct cursor *cursor, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return held_in(cursor, operand->reg.value);
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.value.u <= INT32_MAX)
		return (struct value){ CONSTANT, (s32)operand->imm.value.u };
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->size != 64)
		return (struct value){};

	struct value base = held_in(cursor, operand->mem.base);

	if (base.kind == INTO_OBJECT)
		return (struct value){ .kind = FROM_OBJECT };
	return (struct value){ .kind = base.kind == FROM_OBJECT ? FROM_VTABLE : UNKNOWN };
}

/* What an instruction leaves in its first operand. */
static struct value result_of(const struct cursor *cursor, const struct instruction *instruction)
{
	const ZydisDecodedOperand *to = &instruction->operands[0], *from = to + 1;
	ZydisMnemonic mnemonic = instruction->decoded.mnemonic;

	if (mnemonic == ZYDIS_MNEMONIC_MOV && to->size >= 32)
		return value_of(cursor, from);
	if (mnemonic == ZYDIS_MNEMONIC_LEA && to->size == 64)
		return address_of(cursor, from);
	if (mnemonic == ZYDIS_MNEMONIC_ADD && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return moved(value_of(cursor, to), from->imm.value.s);
	if (mnemonic == ZYDIS_MNEMONIC_SUB && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return moved(value_of(cursor, to), -from->imm.value.s);
	return (struct value){};
}

static void run(struct walk *walk, struct cursor *cursor, const struct instruction *instruction)
{
	const ZydisDecodedOperand *operands = instruction->operands;
	struct value result = result_of(cursor, instruction);

	for (u32 i = 0; i < instruction->decoded.operand_count_visible; i++) {
		struct value address = address_of(cursor, &operands[i]);

		if (address.kind == INTO_OBJECT && lift_accesses_memory(instruction))
			walk->found.reach =
				MAX(walk->found.reach, (s64)address.number + operands[i].size / 8);
	}
	if (instruction->decoded.mnemonic == ZYDIS_MNEMONIC_CMP)
		cursor->has_compared_function =
			operands[0].size == 64 &&
			(value_of(cursor, &operands[0]).kind == FROM_VTABLE ||
			 value_of(cursor, &operands[1]).kind == FROM_VTABLE);
	for (u32 i = 0; i < instruction->decoded.operand_count; i++) {
		int number = operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER ?
				     number_of(operands[i].reg.value) :
				     -1;

		if (number >= 0 && operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			cursor->registers[number] = i ? (struct value){} : result;
	}
}

/* Returns the mangled name of where a call or a jump leads, directly or through the GOT; or NULL.
 */
static const char *name_of_target(struct survey *survey, const ZydisDecodedOperand *operand,
				  u64 target)
{
	const struct image *image = survey->words->module->image;
	struct word slot;

	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return words_read(survey->words, target, &slot) ? slot.symbol : NULL;

	const struct span *span = spans_find_start(&image->stubs, target) ?:
					  spans_find_start(&image->functions, target);

	return span ? span->name : NULL;
}

/* Returns where a function that does nothing but jump leads, or 0. */
static u64 forwarded_to(struct survey *survey, u64 address)
{
	u8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	struct instruction first;
	ZyanU64 target;

	for (int tries = 0; tries < 2; tries++, address += first.decoded.length) {
		if (!module_read(survey->words->module, address, bytes, sizeof(bytes)) ||
		    ZYAN_FAILED(ZydisDecoderDecodeFull(&survey->decoder, bytes, sizeof(bytes),
						       &first.decoded, first.operands)))
			return 0;
		if (first.decoded.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
			break;
	}
	if (first.decoded.mnemonic != ZYDIS_MNEMONIC_JMP ||
	    first.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
	    ZYAN_FAILED(ZydisCalcAbsoluteAddress(&first.decoded, first.operands, address, &target)))
		return 0;
	return target;
}

/* A stripped static program has no names. There it jumps to the plain form, which jumps to free. */
static bool is_sized_delete(struct survey *survey, const char *name, u64 target)
{
	if (name)
		return after_prefix(name, SIZED_DELETE);

	u64 plain = forwarded_to(survey, target);

	return plain && forwarded_to(survey, plain);
}

static void add_extent(struct extent *sum, struct extent part, s64 offset)
{
	if (part.reach)
		sum->reach = MAX(sum->reach, offset + part.reach);
	if (part.deleted_end)
		sum->deleted_end = MAX(sum->deleted_end, offset + part.deleted_end);
}

static void follow_call(struct walk *walk, const struct cursor *cursor,
			const ZydisDecodedOperand *operand, u64 target)
{
	struct value object = cursor->registers[DI], size = cursor->registers[SI];

	if (object.kind != INTO_OBJECT || !target)
		return;

	const char *name = name_of_target(walk->survey, operand, target);

	if (size.kind == CONSTANT && is_sized_delete(walk->survey, name, target))
		add_extent(&walk->found, (struct extent){ .deleted_end = size.number },
			   object.number);
	else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && walk->depth < MAX_CALL_DEPTH)
		add_extent(&walk->found, extent_of_function(walk->survey, target, walk->depth + 1),
			   object.number);
}

/* Returns whether the next instruction can follow. */
static bool follow_branch(struct walk *walk, struct cursor *cursor,
			  const struct instruction *branch)
{
	ZydisInstructionCategory category = branch->decoded.meta.category;
	ZydisMnemonic mnemonic = branch->decoded.mnemonic;
	const ZydisDecodedOperand *operand = &branch->operands[0];
	struct cursor taken = *cursor;

	if (!ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&branch->decoded, operand, branch->address,
						   &taken.address)))
		taken.address = 0;
	if (category == ZYDIS_CATEGORY_CALL) {
		follow_call(walk, cursor, operand, taken.address);
		for (u32 i = 0; i < GENERAL_REGISTERS; i++) {
			if (CALLER_SAVED >> i & 1)
				cursor->registers[i] = (struct value){};
		}
		return true;
	}
	/* Where a compiler has guessed a virtual call's target, the code may be another class's. */
	if (cursor->has_compared_function && mnemonic == ZYDIS_MNEMONIC_JZ)
		return true;
	if (taken.address - walk->start < walk->size)
		array_push(&walk->pending, taken);
	else
		follow_call(walk, cursor, operand, taken.address);
	return category == ZYDIS_CATEGORY_COND_BR &&
	       !(cursor->has_compared_function && mnemonic == ZYDIS_MNEMONIC_JNZ);
}

/* Each instruction is visited once, by the first way that leads there. */
static bool step(struct walk *walk, struct cursor *cursor)
{
	struct survey *survey = walk->survey;
	struct instruction instruction = { .address = cursor->address };
	u64 at = cursor->address - walk->start;

	if (at >= walk->size || walk->is_visited[at] || !survey->instructions_left ||
	    !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&survey->decoder, walk->code + at, walk->size - at,
						 &instruction.decoded, instruction.operands)))
		return false;
	walk->is_visited[at] = true;
	survey->instructions_left--;
	cursor->address += instruction.decoded.length;
	switch (instruction.decoded.meta.category) {
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return follow_branch(walk, cursor, &instruction);
	case ZYDIS_CATEGORY_RET:
		return false;
	default:
		run(walk, cursor, &instruction);
		return instruction.decoded.mnemonic != ZYDIS_MNEMONIC_UD2;
	}
}

static struct extent walk_function(struct survey *survey, u64 address, u32 depth)
{
	struct module *module = survey->words->module;
	struct walk walk = { .survey = survey, .depth = depth };

	if (!image_function_bounds(module->image, address, &walk.start, &walk.size) ||
	    walk.start != address || !walk.size)
		return walk.found;
	walk.size = MIN(walk.size, MAX_FUNCTION_BYTES);

	AUTO_FREE u8 *bytes = xcalloc(2, walk.size);

	walk.code = bytes;
	walk.is_visited = bytes + walk.size;
	if (module_read(module, address, walk.code, walk.size))
		array_push(&walk.pending, (struct cursor){ .address = address,
							   .registers[DI].kind = INTO_OBJECT });
	while (walk.pending.count) {
		struct cursor cursor = walk.pending.items[--walk.pending.count];

		while (step(&walk, &cursor))
			continue;
	}
	free(walk.pending.items);
	return walk.found;
}

static struct extent extent_of_function(struct survey *survey, u64 address, u32 depth)
{
	struct table *cache = &survey->extents->by_function;
	u64 key = address * (MAX_CALL_DEPTH + 1) + depth;
	const struct extent *known = table_get(cache, key);

	if (known || !survey->instructions_left)
		return known ? *known : (struct extent){};

	struct extent found = walk_function(survey, address, depth);

	if (survey->instructions_left && cache->count < MAX_CACHED_FUNCTIONS)
		table_put(cache, key, xclone(&found, sizeof(found)));
	return found;
}

struct class_size extent_of_class(struct extents *extents, struct words *words,
				  const struct vtable_group *group)
{
	struct survey survey = { .extents = extents,
				 .words = words,
				 .instructions_left = MAX_INSTRUCTIONS_PER_CLASS };
	struct extent sum = {};

	ZydisDecoderInit(&survey.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	array_for_each(part, &group->parts)
		add_extent(&sum, (struct extent){ .reach = WORD_BYTES }, (s64)part->offset);
	array_for_each(function, &group->functions)
		add_extent(&sum, extent_of_function(&survey, function->address, 0),
			   (s64)function->this_offset);
	/* The vtable pointer makes every such size a multiple of its own. */
	return (struct class_size){ .least = sum.deleted_end ?: roundup(sum.reach, WORD_BYTES),
				    .is_exact = sum.deleted_end != 0 };
}
