#include "event/prefilter.h"

#include "event/fields.h"

/* Holds every signed and unsigned value at once. */
typedef __int128_t wide;

struct range {
	wide low, high;
};

/* Where a test leads. */
struct outcomes {
	u16 on_true, on_false;
};

static struct range values_of_type(u32 size, bool is_signed)
{
	wide count = (wide)1 << 8 * size;

	return is_signed ? (struct range){ -count / 2, count / 2 - 1 } :
			   (struct range){ 0, count - 1 };
}

/* WHERE_NOT_EQUAL gives the values that fail. */
static struct range narrow(struct range range, const struct where_comparison *comparison)
{
	wide number = comparison->is_negative ? (wide)(s64)comparison->number : comparison->number;
	enum where_operator op = comparison->op;

	if (op != WHERE_LESS && op != WHERE_LESS_OR_EQUAL)
		range.low = MAX(range.low, number + (op == WHERE_GREATER));
	if (op != WHERE_GREATER && op != WHERE_GREATER_OR_EQUAL)
		range.high = MIN(range.high, number - (op == WHERE_LESS));
	return range;
}

/* `test` says where the value is, and what it is. */
static u16 add_test(struct prefilter *prefilter, struct where_test test,
		    const struct where_comparison *comparison, struct outcomes next)
{
	if (!comparison->is_number || prefilter->count + FIRST_WHERE_TEST == MAX_WHERE_TESTS)
		return next.on_true;

	struct range range = narrow(values_of_type(test.size, test.is_signed), comparison);
	bool is_inverted = comparison->op == WHERE_NOT_EQUAL;

	test.on_true = is_inverted ? next.on_false : next.on_true;
	test.on_false = is_inverted ? next.on_true : next.on_false;
	if (range.low > range.high || test.on_true == test.on_false)
		return test.on_false;
	test.low = (u64)range.low;
	test.span = (u64)(range.high - range.low);
	prefilter->tests[FIRST_WHERE_TEST + prefilter->count] = test;
	return FIRST_WHERE_TEST + prefilter->count++;
}

static u16 add_field_test(struct prefilter *prefilter, const struct where_comparison *comparison,
			  const struct event *event, struct outcomes next)
{
	array_for_each(field, &event->fields) {
		if (!streq(field->name, comparison->field))
			continue;
		if (field->storage != STORED_INLINE || field->offset == FIELD_ABSENT ||
		    field->type == FIELD_TEXT || field->item_size)
			return next.on_true;

		bool reads_as_signed = field->type == FIELD_HEX && field->size == sizeof(u64) &&
				       comparison->is_negative;
		const struct where_test test = { .offset = field->offset,
						 .size = field->size,
						 .is_signed = field->type == FIELD_SIGNED ||
							      reads_as_signed };

		return add_test(prefilter, test, comparison, next);
	}
	return next.on_false;
}

static u16 add_comparison(struct prefilter *prefilter, const struct where_comparison *comparison,
			  const struct event *event, struct outcomes next)
{
	const struct where_test period = { .offset = WHERE_PERIOD, .size = sizeof(u64) };

	if (streq(comparison->key, "fields") && comparison->field)
		return add_field_test(prefilter, comparison, event, next);
	if (streq(comparison->key, "period"))
		return add_test(prefilter, period, comparison, next);
	if (streq(comparison->key, "event") && comparison->op == WHERE_EQUAL &&
	    !comparison->is_number && !streq(comparison->text, event->name))
		return next.on_false;
	return next.on_true;
}

/* From right to left, so that what a test leads to is already there. */
static u16 add_tests(struct prefilter *prefilter, const struct where *where,
		     const struct event *event, struct outcomes next)
{
	if (where->kind == WHERE_COMPARE)
		return add_comparison(prefilter, &where->comparison, event, next);

	u16 right = add_tests(prefilter, where->right, event, next);

	if (where->kind == WHERE_AND)
		next.on_true = right;
	else
		next.on_false = right;
	return add_tests(prefilter, where->left, event, next);
}

u16 prefilter_add(struct prefilter *prefilter, const struct where *where, const struct event *event)
{
	const struct outcomes ends = { .on_true = WHERE_ACCEPT, .on_false = WHERE_REJECT };

	return where ? add_tests(prefilter, where, event, ends) : WHERE_ACCEPT;
}
