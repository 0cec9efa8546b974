/* Go's table of functions. */
#include "fuzz.h"
#include "symbol/golang.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct go_function function;
	struct go_table table;

	go_table_init(&table, data, size, 0x1000);
	for (u64 offset = 0; offset < 4096; offset += 61) {
		if (go_table_find(&table, table.text + offset, &function) &&
		    strlen(function.name) > size)
			abort();
	}
	for (u64 i = 0; i < table.function_count; i++)
		go_table_get(&table, i, &function);
	return 0;
}
