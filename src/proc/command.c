#include "proc/command.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"

#define STATUS_CANNOT_EXECUTE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128
#define TERMINATE_PATIENCE_MS 1000

static void run_child(char **argv, int gate, bool stdout_to_stderr)
{
	char go;

	/* The gate closes unopened if tgprof fails to start. */
	if (read(gate, &go, 1) != 1)
		_exit(1);
	if (stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);

	int error = errno;

	_exit(write(gate, &error, sizeof(error)) < 0);
}

int command_prepare(struct command *command, char **argv, bool stdout_to_stderr)
{
	int gate[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
		return log_error("cannot start '%s': %s", argv[0], strerror(errno));

	/* An ignored SIGCHLD, which we can inherit, would throw the status away. */
	signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (pid == 0) {
		close(gate[0]);
		run_child(argv, gate[1], stdout_to_stderr);
	}
	close(gate[1]);
	*command = (struct command){ .argv = argv, .pid = MAX(pid, 0), .gate = gate[0] };
	return pid < 0 ? log_error("cannot start '%s': %s", argv[0], strerror(errno)) : 0;
}

int command_release(struct command *command)
{
	AUTO_CLOSE int gate = take_fd(&command->gate);
	int error;

	/* A successful exec closes the other end. */
	if (send(gate, "", 1, MSG_NOSIGNAL) != 1 ||
	    read(gate, &error, sizeof(error)) != sizeof(error))
		return 0;
	command_wait(command);
	log_note("cannot run '%s': %s", command->argv[0], strerror(error));
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
}

int command_wait(struct command *command)
{
	int status = 0;

	while (waitpid(command->pid, &status, 0) < 0 && errno == EINTR)
		;
	command->pid = 0;
	return WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_terminate(struct command *command, int pidfd)
{
	struct pollfd exited = { .fd = pidfd, .events = POLLIN };

	if (!command->pid)
		return;
	close_fd(&command->gate);
	kill(command->pid, SIGTERM);
	if (pidfd < 0 || poll(&exited, 1, TERMINATE_PATIENCE_MS) > 0)
		command_wait(command);
	else
		log_note("'%s' (pid %d) was sent SIGTERM and is still running", command->argv[0],
			 command->pid);
}
