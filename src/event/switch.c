/* sched:sched_switch, served by a raw tracepoint. */
#include "event/fields.h"

#define SWITCH_FIELD(name)                                         \
	{                                                          \
#name, offsetof(struct switch_payload, name),      \
			sizeof(((struct switch_payload *)0)->name) \
	}

static const struct switch_field {
	const char *name;
	u16 offset, size;
} switch_fields[] = {
	SWITCH_FIELD(prev_comm),  SWITCH_FIELD(prev_pid),  SWITCH_FIELD(prev_prio),
	SWITCH_FIELD(prev_state), SWITCH_FIELD(next_comm), SWITCH_FIELD(next_pid),
	SWITCH_FIELD(next_prio),
};

/* A kernel whose sched_switch has other fields stays on the classic path. */
static bool adopt(struct event *event, const char *tracepoint)
{
	if (!streq(tracepoint, "sched:sched_switch") ||
	    event->fields.count != ARRAY_SIZE(switch_fields))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(switch_fields); i++) {
		if (!streq(event->fields.items[i].name, switch_fields[i].name))
			return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(switch_fields); i++) {
		event->fields.items[i].storage = STORED_INLINE;
		event->fields.items[i].offset = switch_fields[i].offset;
		event->fields.items[i].size = switch_fields[i].size;
	}
	return true;
}

static void describe(const struct event *event UNUSED, u32 index, const struct bpf_setup *setup)
{
	setup->settings->switch_event = index;
}

/* In a PID namespace the kernel's id is of no use, but a switch is always the sampled thread's. */
static void decode(struct decoded_fields *out, const struct event *event,
		   const struct record *record)
{
	fields_decode_record(out, event, record);
	array_for_each(field, &out->fields) {
		if (field->type == FIELD_NULL && streq(field->name, "prev_pid"))
			*field = (struct field){ .name = field->name,
						 .type = FIELD_SIGNED,
						 .number = record->tid };
	}
}

const struct event_kind switch_kind = {
	.adopt = adopt,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_THINNED,
	.programs = { "on_switch" },
	.describe = describe,
	.decode = decode,
	.starts_in_tracing = true,
};
