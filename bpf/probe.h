/* uprobes and kprobes, and the calls that they time. Returning 0 would hide a hit from perf. */
#pragma once

#include "pair.h"

SEC("kprobe")
int on_probe(__u64 *registers)
{
	struct where_input input = {};
	struct draft draft;

	if (!draft_if_target(&draft, registers))
		return 1;

	__u32 event = probe_cookie_event(bpf_get_attach_cookie(registers));

	take_function_arguments(input.words, registers, event);
	if (!draft_for_event(&draft, event, &input))
		return 1;
	draft.ip = registers[WORD_IP];
	draft.kernel_stack = is_kernel_address(draft.ip) ? KERNEL_STACK_HERE : NO_KERNEL_STACK;
	emit_values(&draft, input.words, CALL_ARGS, NULL, NULL);
	return 1;
}

/* Go moves a goroutine's stack, so there the frame is its distance from the stack's top. */
static __always_inline struct call_key key_of_call(struct task_struct *task, const __u64 *registers,
						   __u64 cookie, __u64 sp)
{
	struct call_key key = { .owner = (__u64)task->tgid << 32 | (__u32)cookie, .frame = sp };

	if (event_state(probe_cookie_event(cookie))->flags & FOLLOWS_GO) {
		__u64 goroutine = registers[WORD_GOROUTINE], top;

		bpf_probe_read_user(&top, sizeof(top), (void *)goroutine + sizeof(top));
		key.frame = goroutine + (top - sp) * HASH_FACTOR;
	}
	return key;
}

/* The calls that have been reported, each by its function's key and its return address. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, struct call_key);
	__type(value, __u8);
} callers SEC(".maps");

static __always_inline void report_caller(const struct draft *start, __u64 owner, __u64 cookie,
					  __u64 return_address)
{
	const struct call_key key = { .owner = owner, .frame = return_address };
	struct draft draft = { .task = start->task,
			       .time = start->time,
			       .ip = return_address,
			       .period = probe_cookie_function(cookie),
			       .event = probe_cookie_event(cookie),
			       .kind = RECORD_CALLER,
			       .without_stack = true,
			       .without_statement = true };

	if (!(event_state(draft.event)->flags & REPORTS_CALLERS) ||
	    bpf_map_lookup_elem(&callers, &key) ||
	    bpf_map_update_elem(&callers, &key, &(__u8){ 0 }, BPF_NOEXIST))
		return;

	struct record *record = record_begin(&draft, 0);

	if (record)
		record_submit(&draft, record);
	else
		bpf_map_delete_elem(&callers, &key);
}

static __always_inline struct open_call *start_function(const struct call_key *key,
							struct open_call *call, __u32 event,
							const __u64 *registers,
							__u64 return_address)
{
	if (call && call->began && call->resumes && call->return_address == return_address) {
		call->resumes = false;
		return call;
	}
	call = open_call(key, call, event);
	if (call) {
		call->ip = registers[WORD_IP];
		call->return_address = return_address;
		take_function_arguments(call->values, registers, event);
		start_call(call);
	}
	return call;
}

SEC("kprobe")
int on_call(__u64 *registers)
{
	struct draft draft;

	if (!draft_if_target(&draft, registers) || !draft_take_time(&draft))
		return 1;

	__u64 cookie = bpf_get_attach_cookie(registers);
	__u32 event = probe_cookie_event(cookie);
	enum probe_role role = probe_cookie_role(cookie);
	struct way_back way = way_back_from(registers, role);
	struct call_key key = key_of_call(draft.task, registers, cookie, way.sp);
	struct open_call *call = call_at(&key);

	if (role == PROBE_START || role == PROBE_WHOLE_CALL) {
		if (settings.reports_callers && role == PROBE_START)
			report_caller(&draft, key.owner, cookie, way.ip);
		call = start_function(&key, call, event, registers, way.ip);
		if (role == PROBE_START || !call)
			return 1;
		draft.time = bpf_ktime_get_ns();
	}
	/* Another call may have left its entry here, and other code shares some of these probes. */
	if (!call || !call->began || (role != PROBE_RETURNED && call->return_address != way.ip)) {
		if (role == PROBE_OWN_RETURN)
			count_call(event, unstarted);
		return 1;
	}
	if (role == PROBE_RESTART) {
		call->resumes = true;
		return 1;
	}
	call->values[RESULT_VALUE] = registers[WORD_RESULT];
	call->values[RESULT_VALUE + 1] = registers[WORD_SECOND_GO_RESULT];
	if (is_kernel_address(call->ip)) {
		draft.kernel_stack = KERNEL_STACK_HERE;
	} else {
		draft.caller_ip = call->return_address;
		draft.caller_sp = way.sp;
	}
	end_call(&draft, call);
	return 1;
}
