#include "capture/hotplug.h"

#include <linux/netlink.h>
#include <sys/socket.h>

int hotplug_open(void)
{
	struct sockaddr_nl kernel_events = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
				   NETLINK_KOBJECT_UEVENT);

	return fd < 0 || bind(fd, (struct sockaddr *)&kernel_events, sizeof(kernel_events)) ?
		       -1 :
		       take_fd(&fd);
}

bool hotplug_read(int socket, struct cpus *arrived)
{
	char message[128];
	bool any = false;
	ssize_t length;

	while ((length = recv(socket, message, sizeof(message) - 1, 0)) > 0) {
		message[length] = '\0';

		const char *number = after_prefix(message, "online@/devices/system/cpu/cpu");
		u64 cpu = number ? strtoul(number, NULL, 10) : MAX_CPUS;

		if (cpu < MAX_CPUS) {
			cpus_add(arrived, cpu);
			any = true;
		}
	}
	return any;
}
