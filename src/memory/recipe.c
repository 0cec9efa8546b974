#include "memory/recipe.h"

#define CARRY 0x001
#define ZERO 0x040
#define SIGN 0x080
#define OVERFLOW 0x800
#define TRACKED_FLAGS (CARRY | ZERO | SIGN | OVERFLOW)

/* Undoing a 32-bit operation gives only the low half of its input, so values can be part known. */
struct value {
	u64 bits;
	u8 known; /* how many of the low bits */
};

struct solver {
	const struct recipe *recipe;
	const struct recipe_inputs *inputs;
	struct value values[MAX_NODES];
	bool learned, contradicted;
};

static const struct value unknown;

static u64 low_bits(u64 bits, u32 count)
{
	return count >= 64 ? bits : bits & (((u64)1 << count) - 1);
}

static struct value exactly(u64 bits)
{
	return (struct value){ bits, 64 };
}

static void learn(struct solver *solver, u8 node, struct value value)
{
	struct value *held = &solver->values[node];

	solver->contradicted |=
		low_bits(held->bits ^ value.bits, MIN(held->known, value.known)) != 0;
	if (value.known > held->known) {
		*held = value;
		solver->learned = true;
	}
}

static u64 flags_of_subtraction(u64 a, u64 b, u32 width)
{
	u64 left = a << (64 - width), right = b << (64 - width), result = left - right;

	return (left < right ? CARRY : 0) | (result ? 0 : ZERO) | ((s64)result < 0 ? SIGN : 0) |
	       ((s64)((left ^ right) & (left ^ result)) < 0 ? OVERFLOW : 0);
}

/* Odd conditions are the opposites of the even ones. Parity is not tracked. */
static struct value condition(u64 flags, u32 number)
{
	bool less = !(flags & SIGN) != !(flags & OVERFLOW);
	const bool holds[] = {
		flags & OVERFLOW, flags & CARRY, flags & ZERO, flags & (CARRY | ZERO),
		flags & SIGN,	  false,	 less,	       less || flags & ZERO
	};

	return number / 2 == 5 ? unknown : exactly(holds[number / 2] != number % 2);
}

static struct value load(const struct recipe_inputs *inputs, u64 address, u32 width)
{
	for (size_t i = 0; address && inputs->peeks && i < MAX_PEEKS; i++) {
		if (inputs->peeks[i].address == address)
			return exactly(low_bits(inputs->peeks[i].value, width));
	}
	return unknown;
}

/* For the operations in which high bits of the inputs reach low bits of the result. */
static struct value compute_exact(const struct solver *solver, const struct node *node, u64 a,
				  u64 b)
{
	switch (node->operation) {
	case OP_LOAD:
		return load(solver->inputs, a, node->width);
	case OP_SHIFT_RIGHT:
		return exactly(a >> (b & 63));
	case OP_SHIFT_SIGNED:
		return exactly((s64)a >> (b & 63));
	case OP_MULTIPLY_HIGH:
		return exactly((__uint128_t)a * b >> 64);
	case OP_DIVIDE:
		return exactly(b ? a / b : 0);
	case OP_CONDITION:
		return condition(a, node->width);
	default:
		return unknown;
	}
}

static struct value compute(const struct solver *solver, const struct node *node)
{
	struct value a = solver->values[node->inputs[0]], b = solver->values[node->inputs[1]],
		     c = solver->values[node->inputs[2]];
	u8 both = MIN(a.known, b.known), unused = 64 - node->width;

	switch (node->operation) {
	case OP_CONSTANT:
		return exactly(node->constant);
	case OP_LOAD_BIAS:
		return exactly(solver->inputs->load_bias);
	case OP_THREAD_POINTER:
		return exactly(solver->inputs->thread_pointer);
	case OP_ADD:
		return (struct value){ a.bits + b.bits, both };
	case OP_SUBTRACT:
		return (struct value){ a.bits - b.bits, both };
	case OP_MULTIPLY:
		return (struct value){ a.bits * b.bits, both };
	case OP_XOR:
		return (struct value){ a.bits ^ b.bits, both };
	case OP_OR:
		return (struct value){ a.bits | b.bits, both };
	case OP_AND:
		return (struct value){
			a.bits & b.bits,
			b.known == 64 && a.known && low_bits(b.bits, a.known) == b.bits ? 64 : both
		};
	case OP_SHIFT_LEFT:
		return b.known ? (struct value){ a.bits << (b.bits & 63), a.known } : unknown;
	case OP_TRUNCATE:
		return (struct value){ low_bits(a.bits, node->width),
				       a.known >= node->width ? 64 : a.known };
	case OP_SIGN_EXTEND:
		return a.known >= node->width ? exactly((s64)(a.bits << unused) >> unused) : a;
	case OP_MERGE:
		return a.known < node->width ?
			       a :
			       (struct value){ b.bits ^ low_bits(a.bits ^ b.bits, node->width),
					       MAX(b.known, node->width) };
	case OP_COMPARE:
		return both >= node->width ?
			       exactly(flags_of_subtraction(a.bits, b.bits, node->width)) :
			       unknown;
	case OP_SELECT:
		return c.known ? (c.bits ? a : b) : unknown;
	default:
		return both == 64 ? compute_exact(solver, node, a.bits, b.bits) : unknown;
	}
}

/* By Newton's method, which doubles the right bits with each round. */
static u64 inverse_of_odd(u64 odd)
{
	u64 inverse = odd;

	for (int round = 0; round < 5; round++)
		inverse *= 2 - odd * inverse;
	return inverse;
}

/* Works out input number `which` from the result and the other input. */
static struct value undo(const struct solver *solver, const struct node *node, struct value result,
			 int which)
{
	struct value other = solver->values[node->inputs[!which]],
		     selector = solver->values[node->inputs[2]];
	u8 both = MIN(result.known, other.known);

	switch (node->operation) {
	case OP_ADD:
		return (struct value){ result.bits - other.bits, both };
	case OP_XOR:
		return (struct value){ result.bits ^ other.bits, both };
	case OP_SUBTRACT:
		return (struct value){ which ? other.bits - result.bits : result.bits + other.bits,
				       both };
	case OP_MULTIPLY:
		return other.bits & 1 ?
			       (struct value){ result.bits * inverse_of_odd(other.bits), both } :
			       unknown;
	case OP_TRUNCATE:
	case OP_SIGN_EXTEND:
	case OP_MERGE:
		return which ? unknown :
			       (struct value){ result.bits, MIN(result.known, node->width) };
	case OP_SELECT:
		return selector.known && selector.bits == !which ? result : unknown;
	default:
		return unknown;
	}
}

static void propagate(struct solver *solver, bool path_has_run)
{
	const struct node *nodes = solver->recipe->nodes;
	u32 count = solver->recipe->node_count;

	memset(solver->values, 0, count * sizeof(*solver->values));
	for (size_t i = 0; i < RECIPE_INPUTS; i++)
		learn(solver, solver->recipe->sampled[i],
		      exactly(solver->inputs->registers[i] &
			      (i == RECIPE_INPUTS - 1 ? TRACKED_FLAGS : UINT64_MAX)));
	for (u32 i = 0; i < count; i++) {
		if (path_has_run && nodes[i].has_outcome)
			learn(solver, i, exactly(nodes[i].outcome));
	}
	while (solver->learned) {
		solver->learned = false;
		for (u32 i = 0; i < count; i++)
			learn(solver, i, compute(solver, &nodes[i]));
		for (u32 i = count; i--;) {
			for (int which = 0; which < 2 && solver->values[i].known; which++)
				learn(solver, nodes[i].inputs[which],
				      undo(solver, &nodes[i], solver->values[i], which));
		}
	}
}

enum recipe_result recipe_solve(const struct recipe *recipe, const struct recipe_inputs *inputs,
				enum memory_op op, u64 *address)
{
	struct solver solver = { .recipe = recipe, .inputs = inputs };

	propagate(&solver, true);
	if (solver.contradicted)
		return RECIPE_CONTRADICTED;
	if (recipe->addresses[op] == NO_NODE)
		return RECIPE_NO_ACCESS;
	*address = solver.values[recipe->addresses[op]].bits;
	return solver.values[recipe->addresses[op]].known == 64 ? RECIPE_SOLVED :
								  RECIPE_ADDRESS_LOST;
}

u64 recipe_foresee(const struct recipe *recipe, const struct recipe_inputs *inputs,
		   enum memory_op op)
{
	struct recipe_inputs registers_only = *inputs;
	struct solver solver = { .recipe = recipe, .inputs = &registers_only };

	/* Memory may change before the path reads it. */
	registers_only.peeks = NULL;
	propagate(&solver, false);
	for (u32 i = 0; i < recipe->node_count; i++) {
		const struct value *taken = &solver.values[i];

		if (recipe->nodes[i].has_outcome &&
		    (!taken->known || taken->bits != recipe->nodes[i].outcome))
			return 0;
	}

	u8 address = recipe->addresses[op];

	return address != NO_NODE && solver.values[address].known == 64 ?
		       solver.values[address].bits :
		       0;
}

bool recipe_is_sufficient(const struct recipe *recipe)
{
	struct solver solver = { .recipe = recipe, .inputs = &(struct recipe_inputs){} };

	propagate(&solver, true);
	for (enum memory_op op = MEMORY_OP_LOAD; op <= MEMORY_OP_STORE; op++) {
		if (recipe->addresses[op] != NO_NODE &&
		    solver.values[recipe->addresses[op]].known < 64)
			return false;
	}
	return true;
}
