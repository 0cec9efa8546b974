/* The object that an access's base register pointed at, and its first word at the sample. */
#pragma once

#include "memory/typed.h"

/* Returns false if either is unknown. */
bool base_of_access(const struct type_question *question, struct peek *base);
