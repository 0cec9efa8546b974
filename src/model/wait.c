#include "model/wait.h"

const char *wait_state(const struct sample *sample)
{
	if (!sample->event->is_off_cpu)
		return NULL;

	const struct field *state = fields_find(sample->fields, sample->field_count, STATE_FIELD);

	return state && state->type == FIELD_TEXT ? state->text : NULL;
}

bool wait_is_sleep(const struct sample *sample)
{
	const char *state = wait_state(sample);

	return state && (streq(state, "sleeping") || streq(state, "io"));
}

u64 sample_length(const struct sample *sample)
{
	if (sample->event->is_call)
		return sample->count ? sample->period / sample->count : sample->period;
	if (!sample->event->is_off_cpu)
		return 0;

	const struct field *length = fields_find(sample->fields, sample->field_count, "length");

	return length && field_is_integer(length) ? length->number : sample->period;
}

void spell_waker(struct buffer *out, const struct waker *waker)
{
	buffer_add_text(out, waker->comm);
	if (waker->tid) {
		buffer_add_char(out, '-');
		buffer_add_unsigned(out, waker->tid);
	}
}

/* A mapping's bounds move as it grows, and would make one lock look like several. */
static const char *region_without_bounds(const char *region)
{
	if (after_prefix(region, "[anon:0x"))
		return "[anon]";
	return after_prefix(region, "[shared:0x") ? "[shared]" : region;
}

void spell_lock(struct buffer *out, const struct datum *lock)
{
	if (lock->variable) {
		buffer_add_text(out, lock->variable);
		buffer_add_text(out, "+0x");
		buffer_add_hex(out, lock->variable_offset);
		return;
	}
	buffer_add_text(out, "0x");
	buffer_add_hex(out, lock->address);
	if (lock->region) {
		buffer_add_text(out, " in ");
		buffer_add_text(out, region_without_bounds(lock->region));
	}
}

bool lock_is_private(const struct datum *lock)
{
	if (lock->variable)
		return false;
	return !lock->region || (lock->region[0] == '[' && !after_prefix(lock->region, "[shared"));
}
