/* syscall:NAME. A call that the kernel restarts after a signal is one call, as its caller sees it.
 */
#pragma once

#include "pair.h"

#define EINTR 4
/* What a system call returns, inside the kernel only, when a signal has come. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTART_RESTARTBLOCK 516
#define SA_RESTART 0x10000000
#define SIG_IGN 1

/* For each system call, its event's index plus one, or 0; and above that the SYSCALL_ flags. */
__u16 timed_syscalls[MAX_SYSCALLS] = {};

static __always_inline __u32 timing_of(__u64 number)
{
	/* Or the compiler tests one copy and uses another, which Linux 6.1 cannot follow. */
	barrier_var(number);
	return number < MAX_SYSCALLS ? timed_syscalls[number] : 0;
}

/* A signal handler's calls are deeper on the stack than the one that it interrupted. */
static __always_inline struct call_key key_of_syscall(struct task_struct *task,
						      const __u64 *registers, __u32 timing)
{
	return (struct call_key){ .owner = task_key(task),
				  .frame = timing & SYSCALL_MOVES_STACK ? 0 : registers[WORD_SP] };
}

SEC("tp_btf/sys_enter")
int on_syscall_start(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	__u32 timing = timing_of(args[1]), event = (timing & SYSCALL_EVENT_MASK) - 1;
	struct draft draft;

	if (!timing || !draft_if_target(&draft, args) || in_32_bit_syscall(draft.task))
		return 0;

	struct call_key key = key_of_syscall(draft.task, registers, timing);
	struct open_call *call = call_at(&key);

	if (call && call->began && call->resumes && call->ip == registers[WORD_IP] &&
	    (call->event == event || timing & SYSCALL_RESTARTS)) {
		call->resumes = 0;
		return 0;
	}
	if (!(timing & SYSCALL_EVENT_MASK))
		return 0;
	call = open_call(&key, call, event);
	if (!call)
		return 0;
	call->ip = registers[WORD_IP];
	take_syscall_arguments(call->values, registers);
	start_call(call);
	if (call->began >= control.until)
		count_call(event, late);
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_end(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	__u32 number = syscall_number(registers);
	/* rt_sigreturn forgets its own number. */
	__u32 timing = timing_of(number == NO_SYSCALL ? NUMBER_SIGRETURN : number);
	__s64 result = (__s64)args[1];
	struct draft draft;

	if (!timing || !draft_if_target(&draft, args) || in_32_bit_syscall(draft.task) ||
	    !draft_take_time(&draft))
		return 0;

	struct call_key key = key_of_syscall(draft.task, registers, timing);
	struct open_call *call = call_at(&key);

	/* A new thread comes out of its parent's call. */
	if (timing & SYSCALL_FORKS && !result)
		return 0;
	if (!call || !call->began || call->resumes) {
		if (timing & SYSCALL_EVENT_MASK)
			count_call((timing & SYSCALL_EVENT_MASK) - 1, unstarted);
		return 0;
	}
	if (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK && number != NO_SYSCALL) {
		call->resumes = (__s32)-result;
		return 0;
	}
	call->values[RESULT_VALUE] = result;
	end_call(&draft, call);
	return 0;
}

/* Only the signal's handler decides whether an interrupted call starts again, or fails. */
SEC("tp_btf/signal_deliver")
int on_syscall_signal(__u64 *args)
{
	struct {
		__u64 handler, flags;
	} action;
	struct draft draft;

	if (!draft_if_target(&draft, args) || !has_user_context(draft.task))
		return 0;

	struct call_key key = key_of_syscall(draft.task, user_registers(draft.task), 0);
	struct open_call *call = call_at(&key);

	bpf_probe_read_kernel(&action, sizeof(action), (void *)args[2]);
	if (!call || !call->began || !call->resumes || action.handler <= SIG_IGN ||
	    call->resumes == ERESTARTNOINTR ||
	    (call->resumes == ERESTARTSYS && action.flags & SA_RESTART) || !draft_take_time(&draft))
		return 0;
	call->values[RESULT_VALUE] = -EINTR;
	end_call(&draft, call);
	return 0;
}
