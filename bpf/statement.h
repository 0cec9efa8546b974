/* Copies the SQL statement that a thread is running. */
#pragma once

#include "stack.h"

static __always_inline void capture_statement(struct statement *to, struct task_struct *task,
					      bool is_sleeper)
{
	to->length = 0;
}
