/*
 * munmap and mremap, of which perf has no record. These are loaded only when samples carry data
 * addresses, and the loader attaches the cheapest that will do.
 */
#pragma once

#include "emit.h"

#define MREMAP_FIXED 2
#define MREMAP_DONTUNMAP 4
#define SMALLEST_PAGE 4096

static __always_inline bool draft_remap(struct draft *draft, void *context, const __u64 *registers)
{
	__u32 number = syscall_number(registers);

	if ((number != NUMBER_MUNMAP && number != NUMBER_MREMAP) ||
	    !draft_if_target(draft, context) || in_32_bit_syscall(draft->task) ||
	    !draft_take_time(draft))
		return false;
	draft->kind = RECORD_REMAP;
	draft->without_stack = draft->without_statement = true;
	return true;
}

static __always_inline void emit_remap(struct draft *draft, struct remap_payload remap)
{
	struct record *record = record_begin(draft, sizeof(remap));

	if (record) {
		*(struct remap_payload *)(record + 1) = remap;
		record_submit(draft, record);
	}
}

/* For the hooks that pass a system call's registers and then its result. */
static __always_inline int on_return(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	const int words[] = SYSCALL_ARG_WORDS;
	struct draft draft;

	if ((__s64)args[1] < 0 || !draft_remap(&draft, args, registers))
		return 0;

	struct remap_payload remap = { registers[words[0]], registers[words[1]] };

	if (syscall_number(registers) == NUMBER_MREMAP) {
		remap.length = registers[words[3]] & MREMAP_DONTUNMAP ? 0 : remap.length;
		remap.new_start = args[1];
		remap.new_length = registers[words[2]];
	}
	emit_remap(&draft, remap);
	return 0;
}

/* These two cost other calls nothing. The loader names their functions. */
SEC("fexit")
int on_munmap(__u64 *args)
{
	return on_return(args);
}

SEC("fexit")
int on_mremap(__u64 *args)
{
	return on_return(args);
}

/* This one slows every system call on the machine. */
SEC("tp_btf/sys_exit")
int on_any_return(__u64 *args)
{
	return on_return(args);
}

/*
 * This one is cheap, but comes before the result. So it reports every range that may have changed
 * as unmapped, and the loader reads /proc if a sample lands there.
 */
SEC("tp_btf/mmap_lock_released")
int on_mappings_unlocked(__u64 *args)
{
	const __u64 *registers = user_registers(bpf_get_current_task_btf());
	const int words[] = SYSCALL_ARG_WORDS;
	struct draft draft;

	if (!draft_remap(&draft, args, registers) || registers[words[0]] % SMALLEST_PAGE)
		return 0;
	emit_remap(&draft, (struct remap_payload){ registers[words[0]], registers[words[1]] });
	if (syscall_number(registers) == NUMBER_MREMAP && registers[words[3]] & MREMAP_FIXED)
		emit_remap(&draft,
			   (struct remap_payload){ registers[words[4]], registers[words[2]] });
	return 0;
}
