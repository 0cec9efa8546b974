/* alloc, leaks and --sites: the allocators' functions, and the mappings that a process makes. */
#pragma once

#include "alloc_draw.h"
#include "pair.h"

#define MAX_ERRNO 4095
#define PROT_WRITE 2
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MAP_STACK 0x20000
/* A call that seems to have lasted longer was left by an exception. */
#define LONGEST_ALLOCATION_NS 1000000000
/* A longer call did real work, and says nothing of the probes' cost. */
#define QUICK_CALL_NS 50000

/* What a call's values hold, after its arguments. */
#define OLD_BLOCK_VALUE RESULT_VALUE

/* The loader takes this for the truth about what is live, so no lost record can make a leak. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_LIVE_BLOCKS);
	__type(key, struct block_key);
	__type(value, __u64);
} live_blocks SEC(".maps");

/* When each process's first block was sampled. An exec or an exit frees them all. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u32);
	__type(value, __u64);
} block_owners SEC(".maps");

/* Returns when the block was made, or 0 if it was not sampled. */
static __always_inline __u64 free_block(struct task_struct *task, __u64 address)
{
	const struct block_key key = { .owner = task->tgid, .address = address };
	const __u64 *entry = settings.keeps_blocks ? bpf_map_lookup_elem(&live_blocks, &key) : NULL;
	__u64 made_at = entry ? *entry : 0;

	if (!entry || bpf_ktime_get_ns() >= control.until ||
	    bpf_map_delete_elem(&live_blocks, &key))
		return 0;
	__sync_fetch_and_add(&control.live_blocks, -1);
	return made_at;
}

/* Returns false if there is no room. */
static __always_inline bool keep_block(struct task_struct *task, __u64 address, __u64 made_at)
{
	const struct block_key key = { .owner = task->tgid, .address = address };
	__u32 owner = task->tgid;

	if (!settings.keeps_blocks)
		return true;
	bpf_map_update_elem(&block_owners, &owner, &made_at, BPF_NOEXIST);
	free_block(task, address);
	if (!bpf_map_lookup_elem(&block_owners, &owner) ||
	    bpf_map_update_elem(&live_blocks, &key, &made_at, BPF_NOEXIST))
		return false;
	__sync_fetch_and_add(&control.live_blocks, 1);
	return true;
}

/* The draft's period is the block's weight, or 0 for a mapping that only --sites wants. */
static __always_inline void emit_allocation(struct draft *draft, __u64 address, __u64 size,
					    bool is_mapping)
{
	const struct allocation_payload payload = { .address = address,
						    .thread_pointer = thread_pointer(draft->task),
						    .heap_start = draft->task->mm->start_brk,
						    .size = size,
						    .made_at = draft->time,
						    .owner = draft->task->tgid,
						    .is_mapping = is_mapping };

	draft->event = settings.allocation_event;
	draft->kind = RECORD_ALLOCATION;
	if (draft->period && !keep_block(draft->task, address | is_mapping, draft->time)) {
		count_loss(draft->event, draft->time);
		return;
	}

	struct record *record = record_begin(draft, sizeof(payload));

	if (record) {
		*(struct allocation_payload *)(record + 1) = payload;
		record_submit(draft, record);
	}
}

static __always_inline struct call_key key_of_allocation(struct task_struct *task)
{
	return (struct call_key){ .owner = task_key(task), .frame = ~0ULL };
}

/* One function of an allocator calls another, or mmap. Only the outermost is the program's call. */
static __always_inline bool is_within(const struct open_call *call, __u64 sp, __u64 now)
{
	return call && call->began && sp <= call->frame &&
	       now - call->began < LONGEST_ALLOCATION_NS;
}

static __always_inline void start_allocation(struct task_struct *task, const __u64 *registers,
					     __u32 function, struct way_back way)
{
	const struct call_key key = key_of_allocation(task);
	struct open_call *call = call_at(&key);
	__u64 now = bpf_ktime_get_ns();

	if (now >= control.until ||
	    (is_within(call, way.sp, now) && (way.sp != call->frame || function != call->function)))
		return;
	call = open_call(&key, call, settings.allocation_event);
	if (!call)
		return;
	call->function = function;
	call->frame = way.sp;
	call->return_address = way.ip;
	take_function_arguments(call->values, registers, call->event);
	/* Now, as another thread may be given that address before this call returns. */
	if (allocator_call_of(function) == TAKES_OLD)
		call->values[OLD_BLOCK_VALUE] = free_block(task, call->values[0]);
	call->began = now;
}

static __always_inline __u64 size_of_request(const struct open_call *call)
{
	enum allocator_call kind = allocator_call_of(call->function);

	if (kind == TAKES_COUNT)
		return call->values[0] * call->values[1];
	return kind == TAKES_SIZE    ? call->values[0] :
	       kind == GIVES_THROUGH ? call->values[2] :
				       call->values[1];
}

static __always_inline void end_allocation(struct draft *draft, struct allocation_sampler *own,
					   __u64 result, struct way_back way)
{
	const struct call_key key = key_of_allocation(draft->task);
	struct open_call *call = call_at(&key);

	if (!call || !call->began || call->frame != way.sp || !draft_take_time(draft))
		return;

	__u64 length = draft->time - call->began, size = size_of_request(call), weight = 0;
	__u64 address = result, depth = thread_pointer(draft->task) - way.sp;

	call->began = 0;
	own->timed_calls += length < QUICK_CALL_NS;
	own->time += length < QUICK_CALL_NS ? length : 0;
	if (allocator_call_of(call->function) == GIVES_THROUGH) {
		address = 0;
		if (!(__u32)result)
			bpf_probe_read_user(&address, sizeof(address), (void *)call->values[0]);
	}
	if (!address && size && call->values[OLD_BLOCK_VALUE])
		keep_block(draft->task, call->values[0], call->values[OLD_BLOCK_VALUE]);
	if (!address ||
	    !draw_allocation(size, call->return_address ^ depth << 20, draft->time, &weight))
		return;
	draft->period = weight;
	draft->ip = draft->caller_ip = call->return_address;
	draft->caller_sp = way.sp;
	emit_allocation(draft, address, size, false);
}

SEC("kprobe")
int on_allocator(__u64 *registers)
{
	struct allocation_sampler *own = own_sampler();
	const int words[] = CALL_ARG_WORDS;
	struct draft draft;

	if (!own || !draft_if_target(&draft, registers))
		return 1;

	__u64 cookie = bpf_get_attach_cookie(registers);
	__u32 function = probe_cookie_function(cookie);
	enum probe_role role = probe_cookie_role(cookie);

	own->traps++;
	if (allocator_call_of(function) == FREES)
		free_block(draft.task, registers[words[0]]);
	else if (role == PROBE_START)
		start_allocation(draft.task, registers, function, way_back_from(registers, role));
	else if (role != PROBE_RESTART)
		end_allocation(&draft, own, registers[WORD_RESULT], way_back_from(registers, role));
	return 1;
}

/* Memory that is only reserved, or is a thread's stack, is no block. */
SEC("tp_btf/sys_exit")
int on_mapping_made(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	const int words[] = SYSCALL_ARG_WORDS;
	struct draft draft;

	if (syscall_number(registers) != NUMBER_MMAP || args[1] >= -MAX_ERRNO ||
	    !draft_if_target(&draft, args) || in_32_bit_syscall(draft.task) ||
	    !draft_take_time(&draft))
		return 0;

	__u64 size = registers[words[1]], flags = registers[words[3]], weight = 0;
	__u64 sp = registers[WORD_SP];
	bool is_block = registers[words[2]] & PROT_WRITE && !(flags & MAP_STACK);

	draft.ip = registers[WORD_IP];
	if (settings.samples_allocations && is_block && flags & MAP_ANONYMOUS) {
		const struct call_key key = key_of_allocation(draft.task);

		if (is_within(call_at(&key), sp, draft.time) ||
		    !draw_allocation(size, thread_pointer(draft.task) - sp, draft.time, &weight))
			weight = 0;
	}
	draft.period = weight;
	/* One that takes a block's place ends that block. */
	draft.without_stack = !weight && !(settings.sites && is_block);
	if (!draft.without_stack || flags & MAP_FIXED)
		emit_allocation(&draft, args[1], size, true);
	return 0;
}

static __always_inline void free_all_blocks(struct task_struct *task)
{
	if (bpf_ktime_get_ns() < control.until)
		bpf_map_delete_elem(&block_owners, &(__u32){ task->tgid });
}

SEC("tp_btf/sched_process_exec")
int on_owner_exec(__u64 *args)
{
	free_all_blocks((void *)args[0]);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_owner_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];

	if (!task->signal->live.counter)
		free_all_blocks(task);
	return 0;
}
