/*
 * A uprobe overwrites the byte that it is given, and the kernel does not ask what that byte is. So
 * a probe goes only where the code proves that an instruction starts.
 */
#pragma once

#include "probe/body.h"

/* Returns why a probe at `address` could harm the program, or NULL. */
const char *patch_objection(const struct binary *binary, u64 address);

/* The part of that which a marked body can tell. It is enough for a return or a branch. */
const char *patch_objection_in(const struct body *body, u64 offset, struct opcode *opcode);
