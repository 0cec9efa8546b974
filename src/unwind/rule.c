#include "unwind/rule.h"

#include "symbol/module.h"
#include "unwind/arch.h"
#include "unwind/expression.h"
#include "unwind/row.h"

#define MAX_CODE_BYTES 1024

/* A rule while it is being put together. */
struct rule_builder {
	struct saved_register frame, saved[REGISTER_COUNT];
	size_t saved_count, code_size;
	u8 code[MAX_CODE_BYTES];
	bool is_simple;
};

struct rule *rule_simple(u32 frame_register, s32 frame_offset, const struct saved_register *saved,
			 size_t count)
{
	struct rule *rule = xcalloc(1, sizeof(*rule) + count * sizeof(*saved));

	*rule = (struct rule){ .kind = RULE_SIMPLE,
			       .next_ip = REGISTER_RETURN,
			       .saved_count = count,
			       .frame = { .number = frame_register, .offset = frame_offset } };
	for (size_t i = 0; i < count; i++)
		rule->saved[i] = saved[i];
	return rule;
}

static struct rule *rule_of_kind(enum rule_kind kind)
{
	return xclone(&(struct rule){ .kind = kind }, sizeof(struct rule));
}

static bool pack_column(struct rule_builder *builder, const struct column *column,
			struct saved_register *saved)
{
	saved->how = column->how;
	builder->is_simple &= column->how == RECOVER_AT_OFFSET;
	if (column->how != RECOVER_AT_EXPRESSION && column->how != RECOVER_AS_EXPRESSION) {
		saved->offset = (s32)column->number;
		return column->how != RECOVER_FROM_REGISTER || column->number < REGISTER_COUNT;
	}
	if (column->length > MAX_CODE_BYTES - builder->code_size)
		return false;
	saved->offset = (s32)builder->code_size;
	saved->length = column->length;
	memcpy(builder->code + builder->code_size, column->expression, column->length);
	builder->code_size += column->length;
	return true;
}

static bool pack_row(struct rule_builder *builder, const struct row *row, bool is_signal_frame)
{
	if (row->frame_expression.how == RECOVER_AS_EXPRESSION) {
		if (!pack_column(builder, &row->frame_expression, &builder->frame))
			return false;
	} else if (row->frame_register < REGISTER_COUNT) {
		builder->frame.number = row->frame_register;
		builder->frame.offset = (s32)row->frame_offset;
	} else {
		return false;
	}
	for (u32 number = 0; number < REGISTER_COUNT; number++) {
		const struct column *column = &row->columns[number];

		/* The caller's stack pointer is the frame's address, except after a signal. */
		if (column->how == RECOVER_UNCHANGED || column->how == RECOVER_NOTHING ||
		    (number == REGISTER_SP && !is_signal_frame))
			continue;
		builder->saved[builder->saved_count].number = number;
		if (!pack_column(builder, column, &builder->saved[builder->saved_count++]))
			return false;
	}
	return true;
}

static struct rule *from_table(struct cfi *cfi, u64 address)
{
	struct cfi_program program;
	struct row row;

	if (!cfi_find_program(cfi, address, &program) || program.return_column >= REGISTER_COUNT ||
	    !row_at(&program, address, &row))
		return NULL;
	if (row.columns[program.return_column].how == RECOVER_NOTHING)
		return rule_of_kind(RULE_OUTERMOST);

	struct rule_builder builder = { .is_simple = true };

	if (!pack_row(&builder, &row, program.is_signal_frame))
		return NULL;

	size_t saved_size = builder.saved_count * sizeof(*builder.saved);
	struct rule *rule = xcalloc(1, sizeof(*rule) + saved_size + builder.code_size);

	*rule = (struct rule){ .kind = builder.is_simple ? RULE_SIMPLE : RULE_EXPRESSION,
			       .is_signal_frame = program.is_signal_frame,
			       .next_ip = program.return_column,
			       .saved_count = builder.saved_count,
			       .frame = builder.frame };
	memcpy(rule->saved, builder.saved, saved_size);
	rule->code = memcpy(rule->saved + builder.saved_count, builder.code, builder.code_size);
	return rule;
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
	if (!rule && spans_find(&image->stubs, site->address))
		rule = arch_entry_rule();
	return rule ?: from_table(module_debug_frame(site->module), site->address);
}

const struct rule *rule_make(struct site *site)
{
	struct rule *rule = site->image ? from_image(site) : NULL;

	site->rule = rule ?: arch_known_code_rule(site) ?: rule_of_kind(RULE_UNKNOWN);
	return site->rule;
}

/* Tables go on naming a slot after it is popped, and a copy that starts at `sp` lacks it. */
static bool read_slot(struct cursor *cursor, u64 sp, u64 slot, u32 number, u64 *value)
{
	if (slot < cursor->base && slot < sp && number != REGISTER_RETURN)
		return true;
	return cursor_read(cursor, slot, value);
}

static bool evaluate(const struct rule *rule, const struct saved_register *saved,
		     struct cursor *cursor, u64 frame, u64 *value)
{
	const u8 *start = rule->code + saved->offset;

	return expression_evaluate((struct bytes){ .next = start, .end = start + saved->length },
				   cursor, frame, value);
}

static bool recover(const struct rule *rule, const struct saved_register *saved,
		    struct cursor *cursor, u64 frame, u64 *value)
{
	u64 sp = cursor->registers[REGISTER_SP], slot;

	switch (saved->how) {
	case RECOVER_AT_OFFSET:
		return read_slot(cursor, sp, frame + saved->offset, saved->number, value);
	case RECOVER_AS_OFFSET:
		*value = frame + saved->offset;
		return true;
	case RECOVER_FROM_REGISTER:
		*value = cursor->registers[saved->offset];
		return true;
	case RECOVER_AT_EXPRESSION:
		return evaluate(rule, saved, cursor, frame, &slot) &&
		       read_slot(cursor, sp, slot, saved->number, value);
	default:
		return evaluate(rule, saved, cursor, frame, value);
	}
}

static bool step_by_expressions(const struct rule *rule, struct cursor *cursor)
{
	u64 caller[REGISTER_COUNT], frame;

	if (rule->frame.how != RECOVER_AS_EXPRESSION)
		frame = cursor->registers[rule->frame.number] + rule->frame.offset;
	else if (!evaluate(rule, &rule->frame, cursor, 0, &frame))
		return false;
	memcpy(caller, cursor->registers, sizeof(caller));
	caller[REGISTER_SP] = frame;
	for (size_t i = 0; i < rule->saved_count; i++) {
		if (!recover(rule, &rule->saved[i], cursor, frame, &caller[rule->saved[i].number]))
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
		if (!read_slot(cursor, sp, frame + saved->offset, saved->number,
			       &cursor->registers[saved->number]))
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
