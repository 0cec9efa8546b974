#include "capture/usercopy.h"

#include <linux/version.h>

#include "base/fs.h"
#include "base/log.h"

static u32 parse_version(const char *text)
{
	u32 parts[3] = {};
	char *next = (char *)text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		parts[i] = strtoul(next, &next, 10);
		if (*next++ != '.')
			break;
	}
	return KERNEL_VERSION(parts[0], parts[1], parts[2]);
}

/* Debian and Ubuntu call every release x.y.0, and give the true one elsewhere. */
static u32 upstream_version(const char *version, const char *signature)
{
	const char *build = strrchr(version, '#');
	const char *debian = build ? strstr(build, " Debian ") : NULL;

	if (signature && strchr(signature, ' '))
		return parse_version(strrchr(signature, ' '));
	if (debian)
		return parse_version(debian + strlen(" Debian "));
	return parse_version(after_prefix(version, "Linux version ") ?: "");
}

/* The fix changed no type or symbol, so only the version can tell. */
bool usercopy_version_can_hang(const char *version, const char *signature)
{
	u32 number = upstream_version(version, signature);

	return (number >= KERNEL_VERSION(5, 19, 0) && number < KERNEL_VERSION(6, 1, 36)) ||
	       (number >= KERNEL_VERSION(6, 2, 0) && number < KERNEL_VERSION(6, 3, 10));
}

static bool is_hardened(void)
{
	AUTO_FREE char *arguments = fs_read("/proc/cmdline");
	AUTO_FREE char *symbols = fs_read("/proc/kallsyms");

	if (arguments && strstr(arguments, "hardened_usercopy=off"))
		return false;
	return !symbols || strstr(symbols, " __check_object_size");
}

bool usercopy_can_hang(void)
{
	AUTO_FREE char *version = fs_read("/proc/version");
	AUTO_FREE char *signature = fs_read("/proc/version_signature");

	return version && usercopy_version_can_hang(version, signature) && is_hardened();
}

/* Coming straight from user mode, the CPU holds no lock. */
static bool comes_from_user_mode(const struct event *event)
{
	if (event->kind == &clock_kind || event->kind == &software_kind)
		return event->encodings[0].attr.exclude_kernel;
	return event->kind->is_in_user_mode;
}

int usercopy_check(const struct event_list *list)
{
	if (!(list->options.stacks || list->options.queries) || !usercopy_can_hang())
		return 0;
	array_for_each(event, &list->events) {
		if (!comes_from_user_mode(event))
			return log_error(
				"will not take %s for '%s': that can hang this kernel, which lacks a fix from Linux 6.1.36 and 6.3.10; " USERCOPY_FIX
				"; 'cpu-clock:u' is safe here",
				list->options.stacks ? "stacks" : "queries", event->name);
	}
	return 0;
}
