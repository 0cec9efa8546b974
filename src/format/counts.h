/* The output of `stat`. */
#pragma once

#include "base/buffer.h"
#include "model/count.h"

void counts_add_json(struct buffer *out, const struct count_set *set);
void counts_add_table(struct buffer *out, const struct count_set *set);
