/* Copies the SQL statement that a thread is running. */
#pragma once

#include "filter.h"
#include "stack.h"

/* By executable_key(). The loader fills it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct statement_location);
} databases SEC(".maps");

/* `length` is not 0. */
static __always_inline bool copy_text(struct statement *to, __u64 from, __u64 length,
				      struct task_struct *sleeper)
{
	__u64 last = length <= STATEMENT_BYTES ? length - 1 : STATEMENT_BYTES - 1;

	/* Linux 6.1 forgets a comparison with a value that was spilled, so it needs the mask. */
	barrier_var(last);
	length = (last & (STATEMENT_BYTES - 1)) + 1;
	if (read_user(to->text, length, from, sleeper))
		return false;
	to->length = length;
	return true;
}

static __always_inline void copy_postgresql_text(struct statement *to, __u64 variable,
						 struct task_struct *sleeper)
{
	__u64 text;

	read_user(&text, sizeof(text), variable, sleeper);
	if (!text)
		return;
	if (!sleeper) {
		long copied = bpf_probe_read_user_str(to->text, STATEMENT_BYTES, (void *)text);

		to->length = copied > 0 ? copied : 0;
	} else if (!copy_text(to, text, STATEMENT_BYTES, sleeper)) {
		/* No helper reads another task's string, and the next page need not exist. */
		copy_text(to, text, STACK_PAGE - text % STACK_PAGE, sleeper);
	}
}

static __always_inline void copy_mysql_text(struct statement *to, __u64 variable, __u32 offset,
					    struct task_struct *sleeper)
{
	struct {
		__u64 start, length;
	} text;
	__u64 connection;

	read_user(&connection, sizeof(connection), variable, sleeper);
	if (!connection)
		return;
	read_user(&text, sizeof(text), connection + offset, sleeper);
	if (text.start && text.length)
		copy_text(to, text.start, text.length + 1, sleeper);
}

static __always_inline void copy_statement(struct statement *to, struct task_struct *task,
					   bool is_sleeper)
{
	struct task_struct *sleeper = is_sleeper ? task : NULL;

	to->length = to->dialect = to->executable = 0;
	if (!has_user_context(task))
		return;

	const struct mm_struct *memory = task->mm;
	__u64 start_code = memory->start_code;
	__u64 key =
		executable_key(start_code, memory->end_code, memory->start_data, memory->end_data);
	const struct statement_location *location = bpf_map_lookup_elem(&databases, &key);

	to->executable = key;
	if (!location)
		return;
	to->dialect = location->dialect;
	if (location->dialect == DIALECT_POSTGRESQL)
		copy_postgresql_text(to, start_code + location->root, sleeper);
	else
		copy_mysql_text(to, thread_pointer(task) + location->root, location->in_connection,
				sleeper);
}

/* Global, so that the verifier checks it once and not for each size of record. */
__noinline int copy_own_statement(struct statement *to)
{
	/* Older verifiers check a global function even if nothing calls it. */
	if (to && settings.queries)
		copy_statement(to, bpf_get_current_task_btf(), false);
	return 0;
}

/* Only a thread itself changes its statement, so the text holds still unless the thread runs. */
static __always_inline void capture_statement(struct statement *to, struct task_struct *task,
					      bool is_sleeper)
{
	if (!is_sleeper) {
		copy_own_statement(to);
		return;
	}

	__u64 switches = task->nvcsw + task->nivcsw;

	copy_statement(to, task, true);
	if (is_on_cpu(task) || task->nvcsw + task->nivcsw != switches)
		to->length = 0;
}
