/* The bounds of functions, from .eh_frame. They are there even when the names are not. */
#pragma once

#include "symbol/elf.h"

void fde_add_functions(Elf *elf, struct spans *functions);
