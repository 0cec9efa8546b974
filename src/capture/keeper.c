#include "capture/keeper.h"

#include <unistd.h>

int keeper_start(void)
{
	int closed[2];
	char nothing;

	if (pipe(closed))
		return -1;
	if (fork() == 0) {
		close(closed[1]);
		close_range(STDIN_FILENO, STDERR_FILENO, 0);
		_exit(read(closed[0], &nothing, 1) < 0);
	}
	close(closed[0]);
	return closed[1];
}
