/* The object that an access's base register pointed at, and its first word at the sample. */
#pragma once

#include "memory/typed.h"

/* Lists every word that was read at the sample, with its address. Returns how many. */
size_t base_list_all(const struct type_question *question, struct peek all[FIRST_WORDS]);

/* Returns false if either is unknown. */
bool base_of_access(const struct type_question *question, struct peek *base, bool *is_indexed);
