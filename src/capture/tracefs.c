#include "capture/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/log.h"

#define USUAL_PATH "/sys/kernel/tracing"

/* The mount is attached nowhere, and goes when its descriptor is closed at exit. */
static int mount_detached(void)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

const char *tracefs_try(void)
{
	static char private_path[32];

	if (private_path[0])
		return private_path;
	if (!faccessat(AT_FDCWD, USUAL_PATH "/events", R_OK, AT_EACCESS))
		return USUAL_PATH;

	int mount = mount_detached();

	if (fs_checked(mount) < 0)
		return NULL;
	snprintf(private_path, sizeof(private_path), "/proc/self/fd/%d", mount);
	return private_path;
}

const char *tracefs_find(void)
{
	const char *path = tracefs_try();

	if (!path && errno == EPERM)
		log_note("tracepoints need tracefs, which this user can neither read at " USUAL_PATH
			 " nor mount: run it with sudo");
	else if (!path)
		log_note(
			"tracepoints need tracefs, which cannot be mounted: %s; the kernel needs CONFIG_FTRACE",
			strerror(errno));
	return path;
}
