/* What differs between x86-64 and arm64. Registers are arrays of words; see records.h. */
#pragma once

#include "state.h"

#ifdef __TARGET_ARCH_x86

#define SYSCALL_ARG_WORDS           \
	{                           \
		14, 13, 12, 7, 9, 8 \
	}
#define WORD_SYSCALL_NUMBER 15
#define WORD_RESULT 10
#define GO_ARG_WORDS                 \
	{                            \
		10, 5, 11, 14, 13, 9 \
	}
#define WORD_SECOND_GO_RESULT 5
#define WORD_GOROUTINE 1
#define NUMBER_SIGRETURN 15
#define NUMBER_FUTEX 202
#define NUMBER_MMAP 9
#define NUMBER_MUNMAP 11
#define NUMBER_MREMAP 25
#define RED_ZONE 128
#define TS_COMPAT 2

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline bool in_32_bit_syscall(struct task_struct *task)
{
	return task->thread_info.status & TS_COMPAT;
}

static __always_inline __u32 syscall_number(const __u64 *registers)
{
	return registers[WORD_SYSCALL_NUMBER];
}

#else

#define SYSCALL_ARG_WORDS         \
	{                         \
		34, 1, 2, 3, 4, 5 \
	}
#define WORD_SYSCALL_NUMBER 35
#define WORD_RESULT 0
#define WORD_LINK 30
#define GO_ARG_WORDS CALL_ARG_WORDS
#define WORD_SECOND_GO_RESULT 1
#define WORD_GOROUTINE 28
#define NUMBER_SIGRETURN 139
#define NUMBER_FUTEX 98
#define NUMBER_MMAP 222
#define NUMBER_MUNMAP 215
#define NUMBER_MREMAP 216
#define RED_ZONE 0
#define TIF_32BIT 22

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

static __always_inline bool in_32_bit_syscall(struct task_struct *task)
{
	return task->thread_info.flags >> TIF_32BIT & 1;
}

static __always_inline __u32 syscall_number(const __u64 *registers)
{
	return *(const __u32 *)&registers[WORD_SYSCALL_NUMBER];
}

#endif

#define NUMBER_FUTEX_WAIT 455

static __always_inline bool is_kernel_address(__u64 address)
{
	return (__s64)address < 0;
}

static __always_inline const __u64 *user_registers(struct task_struct *task)
{
	return (const __u64 *)bpf_task_pt_regs(task);
}

/* execve sets `end_code` last, just before it loads the new program's registers. */
static __always_inline bool has_user_context(struct task_struct *task)
{
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && task->mm && task->mm->end_code;
}

static __always_inline __u64 user_ip(struct task_struct *task)
{
	return has_user_context(task) ? user_registers(task)[WORD_IP] : 0;
}
