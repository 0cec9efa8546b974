/* Go's table of functions. */
#include "fuzz.h"
#include "symbol/golang.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct go_function function;
	struct go_table table;
	u64 start;

	go_table_init(&table, data, size, 0x1000);
	for (u64 offset = 0; offset < 4096; offset += 61) {
		if (go_table_find(&table, table.text + offset, &function) &&
		    strlen(function.name) > size)
			abort();
	}
	go_table_find_name(&table, "main.main", &start);
	return 0;
}
