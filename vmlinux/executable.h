/* Where execve put a process's executable. */
#pragma once

struct mm_struct___executable {
	unsigned long start_code, end_code;
	unsigned long start_data, end_data;
} __attribute__((preserve_access_index));
