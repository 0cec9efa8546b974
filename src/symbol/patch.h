/*
 * A uprobe overwrites the byte that it is given, and the kernel does not ask what that byte is. So
 * a probe goes only where the code proves that an instruction starts.
 */
#pragma once

#include "symbol/image.h"

/* Returns why a probe at `address` could harm the program, or NULL. `fd` is the image's file. */
const char *patch_objection(struct image *image, int fd, u64 address);
