/* What comes in lines: perf maps, /proc/PID/maps, CPU lists and typed numbers. */
#include "base/cpus.h"
#include "base/parse.h"
#include "fuzz.h"
#include "proc/procfs.h"
#include "symbol/jit.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO_CLOSE int fd = file_holding(data, size);
	struct host host;
	struct jit_maps maps = { .host = &host, .budget = SIZE_MAX };

	host_init(&host);

	struct jit_map *map = jit_map_create(&maps, 1, 1);

	jit_map_read(map, fd, (off_t)size, 0);
	for (char *rest = text; rest;) {
		AUTO_FREE char *line = xstrdup(strsep(&rest, "\n"));
		struct reported_mapping mapping;
		struct cpus cpus;
		u64 number = strtoull(line, NULL, 16);

		jit_map_find(map, number, 0);
		parse_u64(line, &number);
		parse_duration(line, &number);
		parse_size(line, &number);
		cpus_parse(&cpus, line);
		procfs_parse_mapping(line, &mapping);
	}
	jit_map_destroy(map);
	jit_maps_deinit(&maps);
	host_deinit(&host);
	return 0;
}
