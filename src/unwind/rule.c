#include "unwind/rule.h"

#include <dwarf.h>

#include "symbol/image.h"
#include "unwind/arch.h"
#include "unwind/expression.h"

#define MAX_OPERATIONS 256

/* A rule in DWARF's terms, before it is packed. */
struct draft {
	struct saved_register frame, saved[REGISTER_COUNT];
	size_t saved_count, operation_count;
	Dwarf_Op operations[MAX_OPERATIONS];
};

struct rule *rule_simple(u32 frame_register, s32 frame_offset, const struct saved_register *saved,
			 size_t count)
{
	struct rule *rule = xcalloc(1, sizeof(*rule) + count * sizeof(*saved));

	*rule = (struct rule){ .kind = RULE_SIMPLE,
			       .next_ip = REGISTER_RETURN,
			       .saved_count = count,
			       .frame = { frame_register, { frame_offset } } };
	for (size_t i = 0; i < count; i++)
		rule->saved[i] = saved[i];
	return rule;
}

static struct rule *rule_of_kind(enum rule_kind kind)
{
	return xclone(&(struct rule){ .kind = kind }, sizeof(struct rule));
}

static bool add_expression(struct draft *draft, struct saved_register *to, u32 number,
			   const Dwarf_Op *operations, size_t count)
{
	if (count > MAX_OPERATIONS - draft->operation_count)
		return false;
	*to = (struct saved_register){ number, .expression = { draft->operation_count, count } };
	memcpy(draft->operations + draft->operation_count, operations, count * sizeof(*operations));
	draft->operation_count += count;
	return true;
}

/*
 * libdw spells "saved at an offset in the frame" as the frame's address, plus a constant unless 0.
 */
static bool as_offset(const struct draft *draft, const struct saved_register *saved,
		      struct saved_register *simple)
{
	const Dwarf_Op *first = &draft->operations[saved->expression.first];

	if (first->atom != DW_OP_call_frame_cfa || saved->expression.count > 2 ||
	    (saved->expression.count == 2 && first[1].atom != DW_OP_plus_uconst))
		return false;
	*simple = (struct saved_register){
		saved->number, { saved->expression.count == 2 ? (s32)first[1].number : 0 }
	};
	return true;
}

static struct rule *pack(const struct draft *draft)
{
	const Dwarf_Op *frame = draft->operations;
	struct saved_register simple[REGISTER_COUNT];
	bool is_simple = draft->frame.expression.count == 1 && frame->atom == DW_OP_bregx &&
			 frame->number < REGISTER_COUNT;

	for (size_t i = 0; is_simple && i < draft->saved_count; i++)
		is_simple = as_offset(draft, &draft->saved[i], &simple[i]);
	if (is_simple)
		return rule_simple(frame->number, (s32)frame->number2, simple, draft->saved_count);

	size_t saved_size = draft->saved_count * sizeof(*draft->saved),
	       operations_size = draft->operation_count * sizeof(Dwarf_Op);
	struct rule *rule = xcalloc(1, sizeof(*rule) + saved_size + operations_size);

	*rule = (struct rule){ .kind = RULE_EXPRESSION,
			       .next_ip = REGISTER_RETURN,
			       .saved_count = draft->saved_count,
			       .frame = draft->frame };
	memcpy(rule->saved, draft->saved, saved_size);
	rule->operations =
		memcpy(rule->saved + draft->saved_count, draft->operations, operations_size);
	return rule;
}

static struct rule *from_frame(Dwarf_Frame *frame)
{
	struct draft draft;
	Dwarf_Op *operations, room[3];
	size_t count;
	bool is_signal_frame;
	int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);

	draft.saved_count = draft.operation_count = 0;
	if (return_column < 0 || dwarf_frame_cfa(frame, &operations, &count) || !count ||
	    !add_expression(&draft, &draft.frame, 0, operations, count))
		return NULL;
	for (int number = 0; number < REGISTER_COUNT; number++) {
		/* The caller's stack pointer is the frame's address, except after a signal. */
		if (number == REGISTER_SP && !is_signal_frame)
			continue;
		if (dwarf_frame_register(frame, number == REGISTER_RETURN ? return_column : number,
					 room, &operations, &count))
			return NULL;
		/* With no operations, a pointer means "undefined" and NULL means "unchanged". */
		if (number == REGISTER_RETURN && !count && operations)
			return rule_of_kind(RULE_OUTERMOST);
		if (count && !add_expression(&draft, &draft.saved[draft.saved_count++], number,
					     operations, count))
			return NULL;
	}

	struct rule *rule = pack(&draft);

	rule->is_signal_frame = is_signal_frame;
	return rule;
}

static struct rule *from_table(struct cfi *cfi, u64 address)
{
	AUTO_FREE Dwarf_Frame *frame = cfi_find_frame(cfi, address);

	return frame ? from_frame(frame) : NULL;
}

static struct rule *from_image(const struct site *site)
{
	struct image *image = site->image;
	struct go_function go;
	GElf_Ehdr header;

	if (!gelf_getehdr(image->elf, &header) || header.e_machine != ARCH_MACHINE ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return NULL;

	struct rule *rule = from_table(&image->eh_frame, site->address);

	if (!rule && go_table_find(&image->go, site->address, &go)) {
		if (go.is_outermost)
			return rule_of_kind(RULE_OUTERMOST);
		return go.switches_stack || go.frame_size < 0 ? NULL : arch_go_rule(go.frame_size);
	}
	rule = rule ?: from_table(&image->debug_frame, site->address);
	if (!rule && spans_find(&image->stubs, site->address))
		rule = arch_entry_rule();
	return rule;
}

const struct rule *rule_make(struct site *site)
{
	struct rule *rule = site->image ? from_image(site) : NULL;

	site->rule = rule ?: arch_known_code_rule(site) ?: rule_of_kind(RULE_UNKNOWN);
	return site->rule;
}

static bool step_by_expressions(const struct rule *rule, struct cursor *cursor)
{
	u64 caller[REGISTER_COUNT], frame;

	if (!expression_value(rule->operations, rule->frame.expression.count, cursor, &frame))
		return false;
	memcpy(caller, cursor->registers, sizeof(caller));
	caller[REGISTER_SP] = frame;
	for (const struct saved_register *saved = rule->saved;
	     saved < rule->saved + rule->saved_count; saved++) {
		if (!expression_register(rule->operations + saved->expression.first,
					 saved->expression.count, cursor, frame,
					 &caller[saved->number]))
			return false;
	}
	memcpy(cursor->registers, caller, sizeof(caller));
	return true;
}

static bool step_by_offsets(const struct rule *rule, struct cursor *cursor)
{
	u64 frame = cursor->registers[rule->frame.number] + rule->frame.offset;
	u64 sp = cursor->registers[REGISTER_SP];

	cursor->registers[REGISTER_SP] = frame;
	for (const struct saved_register *saved = rule->saved;
	     saved < rule->saved + rule->saved_count; saved++) {
		u64 slot = frame + saved->offset;

		/* Tables go on naming a slot that was popped, which a copy from sp up lacks. */
		if (slot < cursor->base && slot < sp && saved->number != REGISTER_RETURN)
			continue;
		if (!cursor_read(cursor, slot, &cursor->registers[saved->number]))
			return false;
	}
	return true;
}

bool rule_step(const struct rule *rule, struct cursor *cursor)
{
	u64 sp = cursor->registers[REGISTER_SP], ip = cursor->ip;

	if (!(rule->kind == RULE_SIMPLE ? step_by_offsets(rule, cursor) :
					  step_by_expressions(rule, cursor)))
		return false;
	cursor->ip = arch_return_address(cursor->registers[rule->next_ip]);
	/* Only a signal leads to a lower stack. Anything else that does not move on is a loop. */
	return rule->is_signal_frame || cursor->registers[REGISTER_SP] > sp ||
	       (cursor->registers[REGISTER_SP] == sp && cursor->ip != ip);
}
