/*
 * The kernel types that the BPF programs read, and only the members that they read. libbpf
 * relocates each access against the running kernel's BTF.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* It has never changed, and each relocated type costs a millisecond at start-up. */
struct upid {
	int nr;
	void *ns;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct mm_struct {
	unsigned long exec_vm;
	unsigned long start_brk;
	unsigned long start_stack;
	unsigned long start_code, end_code;
	unsigned long start_data, end_data;
};

struct thread_info {
	unsigned long flags;
	__u32 status; /* x86-64 */
	__u32 cpu;
	__u64 preempt_count; /* arm64 */
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value;
	} uw; /* arm64 */
};

struct rq {
	__u64 clock, clock_pelt;
	unsigned long lost_idle_time;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	__u64 throttled_clock_pelt, throttled_clock_pelt_time;
	__u64 throttled_clock_self, throttled_clock_self_time; /* from 6.5 */
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
	__u64 sum_exec_runtime, prev_sum_exec_runtime;
	__u64 nr_migrations;
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	unsigned int flags;
	int on_cpu;	  /* one byte in recent kernels */
	unsigned int cpu; /* moved to thread_info in 5.16 */
	int prio;
	bool throttled; /* from 6.18 */
	unsigned int in_iowait : 1;
	struct sched_entity se;
	unsigned long nvcsw, nivcsw;
	unsigned long min_flt, maj_flt;
	__u64 start_time;
	int exit_state;
	int pid;
	int tgid;
	struct mm_struct *mm;
	struct signal_struct *signal;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct css_set *cgroups;
	char comm[16];
	struct thread_struct thread;
};

struct perf_raw_frag {
	void *data;
};

struct perf_raw_record {
	struct perf_raw_frag frag;
};

/* `sample_flags` came in 6.1. From then on, a member whose flag is clear holds garbage. */
struct perf_sample_data {
	__u64 sample_flags;
	struct perf_raw_record *raw;
	union perf_sample_weight {
		__u64 full;
	} weight;
	union perf_mem_data_src {
		__u64 val;
	} data_src;
};

/* What a perf_event program's context really points to. */
struct bpf_perf_event_data_kern {
	struct perf_sample_data *data;
};

#pragma clang attribute pop

/* An iterator's arguments, whose order cannot change. */
struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#define PF_KTHREAD 0x00200000
#define PF_IO_WORKER 0x00000010

#define TASK_UNINTERRUPTIBLE 0x002
#define TASK_REPORT 0x07f
#define TASK_DEAD 0x080
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

#define PERF_SAMPLE_ADDR (1U << 3)
#define PERF_SAMPLE_WEIGHT (1U << 14)
#define PERF_SAMPLE_DATA_SRC (1U << 15)
#define PERF_MEM_OP_LOAD 0x02
#define PERF_MEM_OP_STORE 0x04
