/* An executable that may be a database server, and machine code that may be an accessor. */
#include "query/database.h"

#include "fuzz.h"
#include "query/accessor.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(data, size);
	struct executable executable = database_examine(fd);
	struct term results[2];

	if (executable.obstacle && executable.location.dialect)
		abort();
	accessor_evaluate(data, size, results);
	return 0;
}
