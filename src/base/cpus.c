#include "base/cpus.h"

#include <errno.h>

#include "base/fs.h"
#include "base/log.h"

bool cpus_parse(struct cpus *cpus, const char *list)
{
	*cpus = (struct cpus){};
	while (*list) {
		char *end;
		u64 first = strtoul(list, &end, 10), last = first;

		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		if (end == list || last >= MAX_CPUS || (*end && *end != ','))
			return false;
		for (u64 cpu = first; cpu <= last; cpu++)
			cpus_add(cpus, cpu);
		list = *end ? end + 1 : end;
	}
	return true;
}

int cpus_read(struct cpus *cpus, const char *which)
{
	AUTO_FREE char *list = fs_read("/sys/devices/system/cpu/%s", which);

	if (!list && errno != ENOENT)
		return log_error("cannot read /sys/devices/system/cpu/%s: %s%s", which,
				 strerror(errno), errno == EMFILE ? "; raise 'ulimit -n'" : "");
	if (!list || !cpus_parse(cpus, list))
		return log_error("cannot read /sys/devices/system/cpu/%s: mount sysfs on /sys",
				 which);
	return 0;
}

u32 cpus_end(const struct cpus *cpus)
{
	for (u32 word = ARRAY_SIZE(cpus->bits); word--;) {
		if (cpus->bits[word])
			return word * 64 + 64 - __builtin_clzl(cpus->bits[word]);
	}
	return 0;
}

u32 cpus_count(const struct cpus *cpus)
{
	u32 count = 0;

	for (size_t word = 0; word < ARRAY_SIZE(cpus->bits); word++)
		count += __builtin_popcountl(cpus->bits[word]);
	return count;
}
