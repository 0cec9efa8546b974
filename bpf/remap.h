/* munmap and mremap, of which perf has no record. Loaded only when samples carry data addresses. */
#pragma once

#include "emit.h"

#define MREMAP_DONTUNMAP 4

SEC("tp_btf/sys_exit")
int on_remap(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	const int words[] = SYSCALL_ARG_WORDS;
	__u32 number = syscall_number(registers);
	struct draft draft;

	if ((number != NUMBER_MUNMAP && number != NUMBER_MREMAP) || (__s64)args[1] < 0 ||
	    !draft_if_target(&draft, args) || in_32_bit_syscall(draft.task))
		return 0;
	draft.kind = RECORD_REMAP;
	draft.without_stack = true;

	struct record *record = record_begin(&draft, sizeof(struct remap_payload));

	if (!record)
		return 0;

	struct remap_payload *remap = (void *)(record + 1);

	*remap = (struct remap_payload){ registers[words[0]], registers[words[1]] };
	if (number == NUMBER_MREMAP) {
		remap->length = registers[words[3]] & MREMAP_DONTUNMAP ? 0 : remap->length;
		remap->new_start = args[1];
		remap->new_length = registers[words[2]];
	}
	record_submit(&draft, record);
	return 0;
}
