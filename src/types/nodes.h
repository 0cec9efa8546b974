/* The nodes of libstdc++'s lists and trees, whose type no variable in the code has. */
#pragma once

#include "types/type.h"

/* If `type` is such a container or its iterator, makes its pointers to links point to whole nodes.
 */
void nodes_retarget(struct type *type, const struct die *die);
