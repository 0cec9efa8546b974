/* What the unwind table says of a function's frame at one of its instructions. */
#pragma once

#include "probe/body.h"

/* Returns false if the function certainly has a frame there, so that a jump is no tail call. */
bool frame_may_be_gone(const struct binary *binary, u64 address);

/*
 * Whether the kernel's return probe, which replaces the return address for as long as a call lasts,
 * is safe in the function at `address`. Nothing may then read that address, or leave the stack.
 */
bool frame_allows_return_probe(const struct binary *binary, u64 address);
