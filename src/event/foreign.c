#include "event/foreign.h"

#include "base/alloc.h"
#include "base/log.h"

static const struct spelling {
	const char *theirs, *ours;
} prefixes[] = {
	{ "uretprobe:", "call:" },
	{ "ur:", "call:" },
	{ "r::", "call:kernel:" },
	{ "r:", "call:" },
	{ "kretprobe:", "call:kernel:" },
	{ "kr:", "call:kernel:" },
	{ "kretfunc:", "call:kernel:" },
	{ "fexit:", "call:kernel:" },
	{ "kfunc:", "kprobe:" },
	{ "fentry:", "kprobe:" },
	{ "k:", "kprobe:" },
	{ "p::", "kprobe:" },
	{ "u:", "uprobe:" },
	{ "p:", "uprobe:" },
	{ "U:", "usdt:" },
	{ "tracepoint:", "" },
	{ "t:", "" },
};

/* perf probe's FUNCTION%return, with or without a kind of probe before it. */
static char *respell_return(const char *name)
{
	const char *mark = strstr(name, "%return"), *kernel = after_prefix(name, "kprobe:");
	const char *rest = kernel ?: after_prefix(name, "uprobe:") ?: after_prefix(name, "call:");
	bool has_file = mark && memchr(rest ?: name, ':', mark - (rest ?: name));

	if (!mark)
		return NULL;
	rest = rest ?: name;
	return xasprintf("call:%s%.*s",
			 kernel	  ? "kernel:" :
			 has_file ? "" :
				    "FILE:",
			 (int)(mark - rest), rest);
}

static char *respell(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		const char *rest = after_prefix(name, prefixes[i].theirs);

		if (rest)
			return xasprintf("%s%s", prefixes[i].ours, rest);
	}
	return respell_return(name);
}

int foreign_refuse(const char *name)
{
	AUTO_FREE char *ours = respell(name);

	if (!ours)
		return 0;
	return log_error(
		"'%s' is another tool's spelling: write '%s'%s", name, ours,
		after_prefix(ours, "call:") ? ", which gives each call's length and result" : "");
}
