/* The closing summary: what was sampled, and everything that was lost. */
#pragma once

#include "base/buffer.h"
#include "session/sampler.h"

/* To standard error, with whatever hints apply. */
void summary_print(const struct sampler *sampler);

void summary_add_json(const struct sampler *sampler, struct buffer *out);
