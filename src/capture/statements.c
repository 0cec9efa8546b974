#include "capture/statements.h"

void statements_configure(struct tgprof_bpf *skeleton UNUSED, bool is_wanted UNUSED)
{
}
