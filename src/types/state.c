#include "types/state.h"

#define WORD ((s32)sizeof(u64))
#define NULL_PAGE_BYTES 4096
/* Where a realigned stack is taken to be, far from the slots that were counted from the caller's.
 */
#define REALIGNED_FRAME (-(1 << 28))

static struct value frame_at(s32 offset)
{
	return (struct value){ .kind = VALUE_FRAME, .at.offset = offset };
}

static bool is_exact_frame(struct value value)
{
	return value.kind == VALUE_FRAME && !value.at.stride;
}

void state_init(struct state *state, bool is_entry)
{
	for (size_t i = 0; i < STEP_REGISTERS; i++)
		state->registers[i] = UNKNOWN_VALUE;
	/* Wherever paths join, their stacks are equally deep, so another path can say how deep. */
	state->registers[STACK_REGISTER] = is_entry ? frame_at(-WORD) : (struct value){};
	state->slot_count = 0;
}

static struct value slot_value(const struct state *state, s32 offset)
{
	for (u32 i = 0; i < state->slot_count; i++) {
		if (state->slots[i].offset == offset)
			return state->slots[i].value;
	}
	return UNKNOWN_VALUE;
}

static bool merge_into(struct value *into, struct value other)
{
	struct value before = *into;

	*into = value_merge(before, other);
	return !value_equals(before, *into);
}

static bool says_nothing(struct value value)
{
	return value.kind == VALUE_NUMBER && value.at.stride == 1;
}

bool state_merge(struct state *into, const struct state *other)
{
	bool has_changed = false;

	for (size_t i = 0; i < STEP_REGISTERS; i++)
		has_changed |= merge_into(&into->registers[i], other->registers[i]);
	for (u32 i = into->slot_count; i--;) {
		struct slot *slot = &into->slots[i];

		has_changed |= merge_into(&slot->value, slot_value(other, slot->offset));
		if (says_nothing(slot->value))
			*slot = into->slots[--into->slot_count];
	}
	return has_changed;
}

static void forget_slots(struct state *state, s64 start, s64 end)
{
	for (u32 i = state->slot_count; i--;) {
		if (state->slots[i].offset + WORD > start && state->slots[i].offset < end)
			state->slots[i] = state->slots[--state->slot_count];
	}
}

struct value global_at(struct type_table *types, const struct binary *binary, u64 function,
		       u64 address)
{
	u64 offset;
	const char *name = binary->variable(binary->context, address, &offset);
	struct die variable;

	if (!name || !die_read(types->index->dwarf,
			       index_declared_variable(types->index, function, name) ?:
				       index_variable(types->index, address - offset),
			       &variable))
		return UNKNOWN_VALUE;
	return value_pointer(type_of(types, &variable), (s64)offset, true);
}

/* One instruction that is being run. */
struct run {
	struct state *state;
	struct machine *machine;
	const struct vertex *vertex;
	struct value address; /* of its memory operand */
};

static struct value base_of(const struct run *run, const struct binding *binding)
{
	return binding->reg == FRAME_ADDRESS ? frame_at(0) : run->state->registers[binding->reg];
}

static void apply_bindings(struct run *run)
{
	struct value declared[STEP_REGISTERS];
	u32 bound = 0;

	bindings_for_each(binding, run->machine->bindings, run->vertex)
	{
		u8 reg = binding->reg;
		bool is_of_frame =
			reg == FRAME_ADDRESS || reg == STACK_REGISTER ||
			(reg == FRAME_REGISTER && base_of(run, binding).kind == VALUE_FRAME);

		if (is_of_frame ||
		    (binding->is_in_memory && !type_has_members(binding->value.at.type)))
			continue;
		declared[reg] = bound >> reg & 1 ? value_of_both(declared[reg], binding->value) :
						   binding->value;
		bound |= 1U << reg;
	}
	for (; bound; bound &= bound - 1) {
		int reg = __builtin_ctz(bound);

		run->state->registers[reg] =
			value_declared(run->state->registers[reg], declared[reg]);
	}
}

/* Makes an address on the stack into a pointer to the variable there, if there is just one. */
static struct value in_stack_variable(const struct run *run, struct value address)
{
	struct value found = {};

	if (address.kind != VALUE_FRAME)
		return address;
	bindings_for_each(binding, run->machine->bindings, run->vertex)
	{
		struct value base = base_of(run, binding), pointer = binding->value;
		s64 offset = (s64)address.at.offset - base.at.offset + pointer.at.offset;

		if (!binding->is_in_memory || !is_exact_frame(base) || offset < 0 ||
		    offset >= type_size(pointer.at.type))
			continue;
		pointer.at.offset = (s32)offset;
		found = found.kind ? value_of_both(found, pointer) : pointer;
	}
	if (found.kind != VALUE_POINTER)
		return address;
	found.at.stride = address.at.stride;
	return found;
}

static struct value constant_or_global(const struct run *run, s64 number, bool is_address)
{
	const struct machine *machine = run->machine;

	if (!is_address && (!machine->binary->is_fixed || number < NULL_PAGE_BYTES))
		return value_constant(number);

	struct value global = global_at(machine->types, machine->binary, machine->function, number);

	return global.kind == VALUE_POINTER || is_address ? global : value_constant(number);
}

static struct value read_register(struct run *run, u8 reg)
{
	if (reg == NO_REGISTER)
		return value_constant(0);

	struct value *value = &run->state->registers[reg];

	if (value->kind == VALUE_NUMBER && value->at.stride && !value->symbol)
		value->symbol = (u32)run->vertex->step.address * STEP_REGISTERS + reg;
	return *value;
}

static struct value find_address(struct run *run)
{
	const struct memory_operand *memory = &run->vertex->step.memory;

	if (memory->is_opaque)
		return UNKNOWN_VALUE;

	struct value index = value_multiply(read_register(run, memory->index), memory->scale);
	struct value sum = value_add(read_register(run, memory->base), index);

	if (sum.kind != VALUE_NUMBER)
		return value_add(sum, value_constant(memory->displacement));
	return value_add(sum, constant_or_global(run, memory->displacement, memory->is_absolute));
}

static struct value load(const struct run *run, struct value address)
{
	struct value variable = in_stack_variable(run, address);
	struct value declared =
		variable.kind == VALUE_POINTER ? value_stored_at(variable.at) : UNKNOWN_VALUE;

	/* A path on which the pointer is null does not get past here. */
	if (!address.kind || (address.kind == VALUE_NUMBER && !address.at.stride &&
			      (u32)address.at.offset < NULL_PAGE_BYTES))
		return (struct value){};
	if (!is_exact_frame(address))
		return declared;

	struct value spilled = slot_value(run->state, address.at.offset);

	return declared.kind == VALUE_POINTER ? value_declared(spilled, declared) : spilled;
}

static void store(struct run *run, struct value address, s64 size, struct value value)
{
	struct state *state = run->state;

	if (!is_exact_frame(address))
		return;
	forget_slots(state, address.at.offset, address.at.offset + size);
	if (size == WORD && !says_nothing(value) && state->slot_count < MAX_SLOTS)
		state->slots[state->slot_count++] =
			(struct slot){ .offset = address.at.offset, .value = value };
}

static struct value read_operand(struct run *run, u8 operand)
{
	const struct step *step = &run->vertex->step;

	if (operand == OPERAND_CONSTANT)
		return constant_or_global(run, step->constant, false);
	if (operand == OPERAND_MEMORY && step->memory.size == WORD)
		return load(run, run->address);
	if (operand >= STEP_REGISTERS)
		return UNKNOWN_VALUE;

	struct value value = read_register(run, operand);

	return step->is_narrow && value.kind > VALUE_NUMBER ? UNKNOWN_VALUE : value;
}

static void write_operand(struct run *run, u8 operand, struct value value)
{
	bool is_frame_pointer = operand == FRAME_REGISTER && value.at.offset == -2 * WORD;

	if (value.kind == VALUE_FRAME && operand != STACK_REGISTER && !is_frame_pointer) {
		run->machine->lowest_escaped = MIN(run->machine->lowest_escaped, value.at.offset);
		value = in_stack_variable(run, value);
	}
	if (operand == OPERAND_MEMORY)
		store(run, run->address, run->vertex->step.memory.size, value);
	else if (operand < STEP_REGISTERS)
		run->state->registers[operand] = value;
}

static struct value masked(struct value value, const struct step *step)
{
	if (step->destination == STACK_REGISTER)
		return frame_at(REALIGNED_FRAME);
	if (!value.kind)
		return value;
	/* The bits below the mask's lowest are zero. */
	return value_multiply(UNKNOWN_VALUE, (s64)((u64)step->constant & -(u64)step->constant));
}

/* What goes to the destination. */
static struct value compute(struct run *run)
{
	const struct step *step = &run->vertex->step;

	switch (step->kind) {
	case STEP_MOVE:
	case STEP_EXCHANGE:
		return read_operand(run, step->source);
	case STEP_ADDRESS:
		return step->is_narrow && run->address.kind > VALUE_NUMBER ? UNKNOWN_VALUE :
									     run->address;
	case STEP_ADD:
		return value_add(read_operand(run, step->destination),
				 read_operand(run, step->source));
	case STEP_SUBTRACT:
		return value_subtract(read_operand(run, step->destination),
				      read_operand(run, step->source));
	case STEP_MULTIPLY:
		return value_multiply(read_operand(run, step->source), step->constant);
	case STEP_MASK:
		return masked(read_operand(run, step->destination), step);
	case STEP_SELECT:
		return value_merge(read_operand(run, step->destination),
				   read_operand(run, step->source));
	case STEP_POP:
		return load(run, run->state->registers[STACK_REGISTER]);
	default:
		return UNKNOWN_VALUE;
	}
}

static void run_step(struct run *run)
{
	const struct step *step = &run->vertex->step;
	struct value *registers = run->state->registers;
	struct value result = compute(run), stack = registers[STACK_REGISTER],
		     first = UNKNOWN_VALUE;

	if (step->kind == STEP_EXCHANGE || step->kind == STEP_PUSH)
		first = read_operand(run, step->destination);
	if (step->kind == STEP_LEAVE)
		stack = registers[FRAME_REGISTER];
	for (u32 left = step->clobbered; left; left &= left - 1)
		registers[__builtin_ctz(left)] = UNKNOWN_VALUE;
	if (step->memory.is_written)
		store(run, run->address, step->memory.size, UNKNOWN_VALUE);
	if (step->kind >= STEP_MOVE && step->kind <= STEP_POP && step->kind != STEP_PUSH)
		write_operand(run, step->destination, result);

	if (step->kind == STEP_EXCHANGE) {
		write_operand(run, step->source, first);
	} else if (step->kind == STEP_PUSH) {
		registers[STACK_REGISTER] = value_add(stack, value_constant(-WORD));
		store(run, registers[STACK_REGISTER], WORD, first);
	} else if (step->kind == STEP_POP || step->kind == STEP_LEAVE) {
		registers[STACK_REGISTER] = value_add(stack, value_constant(WORD));
	} else if (step->kind == STEP_CALL) {
		registers[RESULT_REGISTER] = value_pointer(run->vertex->result, 0, false);
		forget_slots(run->state, run->machine->lowest_escaped, INT32_MAX);
	}
}

struct value state_run(struct state *state, struct machine *machine, const struct vertex *vertex)
{
	const struct step *step = &vertex->step;
	struct run run = { .state = state, .machine = machine, .vertex = vertex };
	struct value accessed = {};

	apply_bindings(&run);
	if (step->memory.is_read || step->memory.is_written || step->kind == STEP_ADDRESS) {
		run.address = find_address(&run);
		accessed = in_stack_variable(&run, run.address);
	}
	run_step(&run);
	return accessed;
}
