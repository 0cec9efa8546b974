#include "memory/lift_x86_64.h"

#define FLAGS (RECIPE_INPUTS - 1)
#define AX 0
#define DX 2
#define SP 4
#define IF_ZERO 4
#define IF_SIGN 8
/* No instruction makes more nodes than this. */
#define MAX_NODES_PER_INSTRUCTION 48

struct lifter {
	struct recipe *recipe;
	u8 *registers; /* the node that each holds now */
	const struct instruction *instruction;
};

static u8 add_node(struct lifter *lifter, struct node node)
{
	lifter->recipe->nodes[lifter->recipe->node_count] = node;
	return lifter->recipe->node_count++;
}

static u8 opaque(struct lifter *lifter)
{
	return add_node(lifter, (struct node){ OP_OPAQUE });
}

static u8 constant(struct lifter *lifter, u64 value)
{
	return add_node(lifter, (struct node){ OP_CONSTANT, .constant = value });
}

static u8 binary(struct lifter *lifter, enum operation operation, u8 a, u8 b)
{
	return add_node(lifter, (struct node){ operation, 64, { a, b } });
}

static u8 unary(struct lifter *lifter, enum operation operation, u8 input, u32 width)
{
	if (width == 64 && (operation == OP_TRUNCATE || operation == OP_SIGN_EXTEND))
		return input;
	return add_node(lifter, (struct node){ operation, width, { input, input } });
}

/* Returns -1 for anything but a general register. */
static int number_of(ZydisRegister reg)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ?
		       (int)(whole - ZYDIS_REGISTER_RAX) :
		       -1;
}

static bool is_high_byte(ZydisRegister reg)
{
	return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

/* The bits above the register's own width are left in, so callers that care must truncate. */
static u8 read_register(struct lifter *lifter, ZydisRegister reg)
{
	if (number_of(reg) < 0)
		return opaque(lifter);

	u8 whole = lifter->registers[number_of(reg)];

	return is_high_byte(reg) ? binary(lifter, OP_SHIFT_RIGHT, whole, constant(lifter, 8)) :
				   whole;
}

static bool is_stack_operand(const ZydisDecodedOperand *operand)
{
	return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
	       operand->mem.base == ZYDIS_REGISTER_RSP;
}

static u8 address_of(struct lifter *lifter, const ZydisDecodedOperand *operand)
{
	const struct instruction *instruction = lifter->instruction;
	const ZydisDecodedOperandMem *memory = &operand->mem;
	bool is_push =
		is_stack_operand(operand) && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	u8 sum = constant(lifter, is_push ? -(u64)sizeof(u64) : (u64)memory->disp.value);

	if (memory->base == ZYDIS_REGISTER_RIP)
		sum = binary(lifter, OP_ADD,
			     constant(lifter, instruction->address + instruction->decoded.length +
						      memory->disp.value),
			     add_node(lifter, (struct node){ OP_LOAD_BIAS }));
	else if (memory->base)
		sum = binary(lifter, OP_ADD, sum, read_register(lifter, memory->base));
	/* A gather's index is a vector, which comes out opaque. */
	if (memory->index)
		sum = binary(lifter, OP_ADD, sum,
			     binary(lifter, OP_MULTIPLY, read_register(lifter, memory->index),
				    constant(lifter, memory->scale)));
	sum = unary(lifter, OP_TRUNCATE, sum, instruction->decoded.address_width);
	if (memory->type != ZYDIS_MEMOP_TYPE_AGEN &&
	    (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS))
		sum = binary(lifter, OP_ADD, sum,
			     add_node(lifter, (struct node){ memory->segment == ZYDIS_REGISTER_FS ?
								     OP_THREAD_POINTER :
								     OP_OPAQUE }));
	return sum;
}

static u8 read_operand(struct lifter *lifter, size_t index)
{
	const ZydisDecodedOperand *operand = &lifter->instruction->operands[index];

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return constant(lifter, operand->imm.value.u);
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return read_register(lifter, operand->reg.value);
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return address_of(lifter, operand);
	/* The word at the thread pointer holds the thread pointer. */
	if (operand->mem.segment == ZYDIS_REGISTER_FS && !operand->mem.base &&
	    !operand->mem.index && !operand->mem.disp.value)
		return add_node(lifter, (struct node){ OP_THREAD_POINTER });
	return unary(lifter, OP_LOAD, address_of(lifter, operand), MIN(operand->size, 64));
}

static u8 read_extended(struct lifter *lifter, size_t index, enum operation extension)
{
	return unary(lifter, extension, read_operand(lifter, index),
		     lifter->instruction->operands[index].size);
}

static void write_operand(struct lifter *lifter, size_t index, u8 value)
{
	const ZydisDecodedOperand *operand = &lifter->instruction->operands[index];
	int number =
		operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;

	if (number < 0)
		return;
	if (is_high_byte(operand->reg.value))
		lifter->registers[number] = opaque(lifter);
	else if (operand->size >= 32)
		lifter->registers[number] = unary(lifter, OP_TRUNCATE, value, operand->size);
	else
		lifter->registers[number] =
			add_node(lifter, (struct node){ OP_MERGE,
							operand->size,
							{ value, lifter->registers[number] } });
}

static u8 compare(struct lifter *lifter, u8 a, u8 b)
{
	return add_node(
		lifter,
		(struct node){ OP_COMPARE, lifter->instruction->operands[0].size, { a, b } });
}

static u8 sum_flags(struct lifter *lifter, u8 sum)
{
	return unary(lifter, OP_SUM_FLAGS, sum, lifter->instruction->operands[0].size);
}

/* Every conditional instruction has its condition in the low four bits of its opcode. */
static u8 condition(struct lifter *lifter)
{
	u8 flags = lifter->registers[FLAGS], number = lifter->instruction->decoded.opcode & 15;
	const struct node setter = lifter->recipe->nodes[flags];

	/* A sum's zero and sign flags are those of comparing it with zero. Its others are not. */
	if (setter.operation == OP_SUM_FLAGS &&
	    ((number & ~1) == IF_ZERO || (number & ~1) == IF_SIGN))
		flags = add_node(lifter,
				 (struct node){ OP_COMPARE,
						setter.width,
						{ setter.inputs[0], constant(lifter, 0) } });
	return unary(lifter, OP_CONDITION, flags, number);
}

static bool has_twin_operands(const struct instruction *instruction)
{
	const ZydisDecodedOperand *operands = instruction->operands;

	return operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       operands[0].reg.value == operands[1].reg.value;
}

/* Returns the node of the flags. */
static u8 lift_arithmetic(struct lifter *lifter, enum operation operation, bool keeps_result)
{
	bool is_zeroing = (operation == OP_XOR || operation == OP_SUBTRACT) &&
			  has_twin_operands(lifter->instruction);
	u8 a = is_zeroing ? constant(lifter, 0) : read_operand(lifter, 0),
	   b = is_zeroing ? a : read_operand(lifter, 1);
	u8 result = binary(lifter, operation, a, b);

	if (keeps_result)
		write_operand(lifter, 0, result);
	if (operation == OP_ADD)
		return sum_flags(lifter, result);
	return operation == OP_SUBTRACT ? compare(lifter, a, b) :
					  compare(lifter, result, constant(lifter, 0));
}

/* For inc and dec. Returns the node of the flags. */
static u8 lift_step(struct lifter *lifter, u64 step)
{
	u8 sum = binary(lifter, OP_ADD, read_operand(lifter, 0), constant(lifter, step));

	write_operand(lifter, 0, sum);
	return sum_flags(lifter, sum);
}

/* BMI2's forms have a destination of their own, so the source is the last operand but one. */
static void lift_shift(struct lifter *lifter, enum operation operation, bool is_bmi, bool rotates)
{
	u32 width = lifter->instruction->operands[0].size;
	u8 value = read_extended(lifter, is_bmi,
				 operation == OP_SHIFT_SIGNED ? OP_SIGN_EXTEND : OP_TRUNCATE);
	u8 count = binary(lifter, OP_AND, read_operand(lifter, is_bmi + 1),
			  constant(lifter, rotates || width == 64 ? width - 1 : 31));
	u8 result = binary(lifter, operation, value, count);

	if (rotates) {
		u8 rest = binary(lifter, OP_SUBTRACT, constant(lifter, width), count);

		result = binary(lifter, OP_OR, result,
				binary(lifter,
				       operation == OP_SHIFT_LEFT ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT,
				       value, rest));
	}
	write_operand(lifter, 0, result);
}

static bool lift_if_shift(struct lifter *lifter)
{
	static const struct {
		ZydisMnemonic plain, bmi;
		enum operation operation;
		bool rotates;
	} shifts[] = {
		{ ZYDIS_MNEMONIC_SHL, ZYDIS_MNEMONIC_SHLX, OP_SHIFT_LEFT },
		{ ZYDIS_MNEMONIC_SHR, ZYDIS_MNEMONIC_SHRX, OP_SHIFT_RIGHT },
		{ ZYDIS_MNEMONIC_SAR, ZYDIS_MNEMONIC_SARX, OP_SHIFT_SIGNED },
		{ ZYDIS_MNEMONIC_ROL, ZYDIS_MNEMONIC_INVALID, OP_SHIFT_LEFT, true },
		{ ZYDIS_MNEMONIC_ROR, ZYDIS_MNEMONIC_RORX, OP_SHIFT_RIGHT, true },
	};
	ZydisMnemonic mnemonic = lifter->instruction->decoded.mnemonic;

	for (size_t i = 0; i < ARRAY_SIZE(shifts); i++) {
		if (mnemonic == shifts[i].plain || mnemonic == shifts[i].bmi) {
			lift_shift(lifter, shifts[i].operation, mnemonic == shifts[i].bmi,
				   shifts[i].rotates);
			return true;
		}
	}
	return false;
}

/* Division is followed only where compilers leave the dividend's upper half zero. */
static bool lift_wide(struct lifter *lifter, bool is_division)
{
	u32 width = lifter->instruction->operands[0].size;
	const struct node *upper = &lifter->recipe->nodes[lifter->registers[DX]];
	const struct node *cleared = &lifter->recipe->nodes[upper->inputs[0]];
	bool upper_is_zero = upper->operation == OP_TRUNCATE && cleared->operation == OP_XOR &&
			     cleared->inputs[0] == cleared->inputs[1];

	if (is_division ? width < 32 || !upper_is_zero : width != 64)
		return false;

	u8 a = unary(lifter, OP_TRUNCATE, lifter->registers[AX], width),
	   b = read_extended(lifter, 0, OP_TRUNCATE);
	u8 low = binary(lifter, is_division ? OP_DIVIDE : OP_MULTIPLY, a, b);

	lifter->registers[AX] = low;
	lifter->registers[DX] =
		is_division ? binary(lifter, OP_SUBTRACT, a, binary(lifter, OP_MULTIPLY, low, b)) :
			      binary(lifter, OP_MULTIPLY_HIGH, a, b);
	return true;
}

static void add_to_register(struct lifter *lifter, int number, u64 amount)
{
	lifter->registers[number] =
		binary(lifter, OP_ADD, lifter->registers[number], constant(lifter, amount));
}

/* Returns false for an instruction that is not modelled. Sets `*flags` only where they are. */
static bool lift_computation(struct lifter *lifter, u8 *flags)
{
	const ZydisDecodedInstruction *decoded = &lifter->instruction->decoded;
	ZydisMnemonic mnemonic = decoded->mnemonic;
	size_t visible = decoded->operand_count_visible;

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_LEA:
		write_operand(lifter, 0, read_operand(lifter, 1));
		break;
	case ZYDIS_MNEMONIC_MOVZX:
		write_operand(lifter, 0, read_extended(lifter, 1, OP_TRUNCATE));
		break;
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		write_operand(lifter, 0, read_extended(lifter, 1, OP_SIGN_EXTEND));
		break;
	case ZYDIS_MNEMONIC_ADD:
		*flags = lift_arithmetic(lifter, OP_ADD, true);
		break;
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_CMP:
		*flags = lift_arithmetic(lifter, OP_SUBTRACT, mnemonic == ZYDIS_MNEMONIC_SUB);
		break;
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_TEST:
		*flags = lift_arithmetic(lifter, OP_AND, mnemonic == ZYDIS_MNEMONIC_AND);
		break;
	case ZYDIS_MNEMONIC_OR:
		*flags = lift_arithmetic(lifter, OP_OR, true);
		break;
	case ZYDIS_MNEMONIC_XOR:
		*flags = lift_arithmetic(lifter, OP_XOR, true);
		break;
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
		*flags = lift_step(lifter, mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1);
		break;
	case ZYDIS_MNEMONIC_NEG:
	case ZYDIS_MNEMONIC_NOT:
		write_operand(lifter, 0,
			      binary(lifter, OP_SUBTRACT,
				     constant(lifter, mnemonic == ZYDIS_MNEMONIC_NEG ? 0 : -1),
				     read_operand(lifter, 0)));
		break;
	case ZYDIS_MNEMONIC_MUL:
	case ZYDIS_MNEMONIC_DIV:
		return lift_wide(lifter, mnemonic == ZYDIS_MNEMONIC_DIV);
	case ZYDIS_MNEMONIC_IMUL:
		if (visible < 2)
			return false;
		write_operand(lifter, 0,
			      binary(lifter, OP_MULTIPLY, read_operand(lifter, visible - 2),
				     read_operand(lifter, visible - 1)));
		break;
	default:
		return lift_if_shift(lifter);
	}
	return true;
}

static bool is_flag_jump(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.category == ZYDIS_CATEGORY_COND_BR &&
	       (decoded->opcode & 0xf0) ==
		       (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);
}

static bool lift_control(struct lifter *lifter, u64 next_address)
{
	const struct instruction *instruction = lifter->instruction;
	const ZydisDecodedInstruction *decoded = &instruction->decoded;

	if (is_flag_jump(decoded)) {
		struct node *taken = &lifter->recipe->nodes[condition(lifter)];

		/* A jump to the next instruction says nothing of the flags. */
		taken->has_outcome = instruction->operands[0].imm.value.s != 0;
		taken->outcome = next_address != instruction->address + decoded->length;
	} else if (decoded->meta.category == ZYDIS_CATEGORY_CMOV) {
		u8 moved = read_operand(lifter, 1), kept = read_operand(lifter, 0);

		write_operand(
			lifter, 0,
			add_node(lifter, (struct node){ OP_SELECT,
							64,
							{ moved, kept, condition(lifter) } }));
	} else if (decoded->meta.category == ZYDIS_CATEGORY_SETCC) {
		write_operand(lifter, 0, condition(lifter));
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH && decoded->operand_width == 64) {
		add_to_register(lifter, SP, -sizeof(u64));
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_POP && decoded->operand_width == 64) {
		add_to_register(lifter, SP, sizeof(u64));
		write_operand(lifter, 0, opaque(lifter));
	} else {
		return false;
	}
	return true;
}

/* Of a string instruction, only the last round is followed. It moved each pointer one item up. */
static void lift_unmodelled(struct lifter *lifter)
{
	const struct instruction *instruction = lifter->instruction;
	bool is_string = instruction->decoded.meta.category == ZYDIS_CATEGORY_STRINGOP;

	for (size_t i = 0; i < instruction->decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
					     operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ?
				     number_of(operand->reg.value) :
				     -1;

		if (number < 0)
			continue;
		if (is_string && (operand->reg.value == ZYDIS_REGISTER_RSI ||
				  operand->reg.value == ZYDIS_REGISTER_RDI))
			add_to_register(lifter, number, instruction->decoded.operand_width / 8);
		else
			lifter->registers[number] = opaque(lifter);
	}
}

static bool is_data_operand(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ||
		operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB);
}

bool lift_accesses_memory(const struct instruction *instruction)
{
	switch (instruction->decoded.meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return false;
	default:
		for (size_t i = 0; i < instruction->decoded.operand_count; i++) {
			if (is_data_operand(&instruction->operands[i]))
				return true;
		}
		return false;
	}
}

static void note_addresses(struct lifter *lifter)
{
	for (size_t i = lifter->instruction->decoded.operand_count; i--;) {
		const ZydisDecodedOperand *operand = &lifter->instruction->operands[i];

		if (is_data_operand(operand) && operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			lifter->recipe->addresses[MEMORY_OP_LOAD] = address_of(lifter, operand);
		if (is_data_operand(operand) && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			lifter->recipe->addresses[MEMORY_OP_STORE] = address_of(lifter, operand);
	}
}

/* After a store, what earlier loads read may no longer be there. A push hits nothing live. */
static void forget_loads_if_store(struct lifter *lifter)
{
	for (size_t i = 0; i < lifter->instruction->decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &lifter->instruction->operands[i];

		if (!is_data_operand(operand) ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
		    is_stack_operand(operand))
			continue;
		for (struct node *node = lifter->recipe->nodes;
		     node < lifter->recipe->nodes + lifter->recipe->node_count; node++)
			node->operation = node->operation == OP_LOAD ? OP_OPAQUE : node->operation;
	}
}

static void lift_instruction(struct lifter *lifter, u64 next_address)
{
	const ZydisAccessedFlags *effect = lifter->instruction->decoded.cpu_flags;
	u8 flags = NO_NODE;

	if (!lift_computation(lifter, &flags) && !lift_control(lifter, next_address))
		lift_unmodelled(lifter);
	if (effect && effect->modified | effect->set_0 | effect->set_1 | effect->undefined)
		lifter->registers[FLAGS] = flags == NO_NODE ? opaque(lifter) : flags;
	forget_loads_if_store(lifter);
}

static struct lifter begin(struct recipe *recipe)
{
	struct lifter lifter = { recipe, recipe->sampled };

	recipe->node_count = 0;
	memset(recipe->addresses, NO_NODE, sizeof(recipe->addresses));
	for (size_t i = 0; i < RECIPE_INPUTS; i++)
		lifter.registers[i] = opaque(&lifter);
	return lifter;
}

void lift_path(struct recipe *recipe, const struct instruction *path, size_t length, size_t culprit,
	       u64 next_address)
{
	struct lifter lifter = begin(recipe);

	for (size_t i = length; i--;) {
		/* Too long a path loses its oldest instruction. */
		if (recipe->node_count > MAX_NODES - MAX_NODES_PER_INSTRUCTION) {
			lifter = begin(recipe);
			i = --length - 1;
		}
		lifter.instruction = &path[i];
		if (i == culprit)
			note_addresses(&lifter);
		lift_instruction(&lifter, i ? path[i - 1].address : next_address);
	}
}

/* A string instruction runs any number of rounds, and other jumps test what is not modelled. */
static bool is_foreseeable(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.category != ZYDIS_CATEGORY_STRINGOP &&
	       (decoded->meta.category != ZYDIS_CATEGORY_COND_BR || is_flag_jump(decoded));
}

bool lift_ahead(struct recipe *recipe, const struct instruction *path, size_t length)
{
	struct lifter lifter = begin(recipe);
	u8 registers[RECIPE_INPUTS];

	/* The sampled registers are those at the start. */
	lifter.registers = memcpy(registers, recipe->sampled, sizeof(registers));
	for (lifter.instruction = path; lifter.instruction + 1 < path + length;
	     lifter.instruction++) {
		if (!is_foreseeable(&lifter.instruction->decoded) ||
		    recipe->node_count > MAX_NODES - 2 * MAX_NODES_PER_INSTRUCTION)
			return false;
		lift_instruction(&lifter, lifter.instruction[1].address);
	}
	note_addresses(&lifter);
	return true;
}
