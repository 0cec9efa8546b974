/* There is no arm64 decoder, so only global variables have types there. */
#include "types/step.h"

bool step_decode(const u8 *code UNUSED, size_t size UNUSED, u64 address UNUSED,
		 struct step *step UNUSED)
{
	return false;
}
