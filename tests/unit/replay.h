/* Replays raw samples and changes through a resolver, on a host that a test makes up. */
#pragma once

#include "base/buffer.h"
#include "resolve/resolver.h"
#include "tests/workloads/snapshot.h"
#include "unit.h"

#define MAX_PID 128
#define MAPPING_BYTES 0x10000

/* A build of the workload `snapshot`, and what one run of it wrote. */
struct subject {
	char *path;
	struct snapshot snapshot;
	struct buffer output;
	const u8 *stack;
	const char *maps;
};

struct replay {
	struct host host;
	struct sink sink;
	struct resolver *resolver;

	/* What the host says. */
	u64 now;
	s64 wall_offset;
	struct mapping_list present[MAX_PID];
	bool is_gone[MAX_PID];
	struct change unread; /* handed over at the next read_changes(), if it has a time */
	const char *kernel_name;

	/* The latest sample. Its frames are "leaf caller ...", with "?" for no name. */
	struct sample sample;
	struct buffer name, dso, frames, data;
};

/* For a group of tests: a scratch directory. For each test: a replay in `*state`. */
int replay_group_setup(void **state);
int replay_group_teardown(void **state);
int replay_setup(void **state);
int replay_teardown(void **state);

#define REPLAY_TEST(name) cmocka_unit_test_setup_teardown(name, replay_setup, replay_teardown)

/* Runs a command in the scratch directory. */
PRINTF_LIKE(1) void replay_shell(const char *format, ...);
char *replay_path(const char *name);

/* Each name is built once, and lasts as long as the group. */
const struct subject *subject_build(const char *name, const char *flags, const char *argument);

/* Starts afresh with other options. `max_frames` and `max_open_files` may be 0. */
void replay_restart(struct replay *replay, struct resolver_options options);

/* The whole file as code. The mapping points to `path`. */
struct reported_mapping code_at(u64 start, const char *path);
struct reported_mapping anonymous_at(u64 start, u64 size, bool executable);

void replay_change(struct replay *replay, struct change change);
void replay_map(struct replay *replay, u64 time, u32 pid, struct reported_mapping mapping);

/* Gives the process the mappings that the subject had when it ran. */
void replay_map_subject(struct replay *replay, u32 pid, const struct subject *subject);

/* Fills in the event and the thread. Returns the leaf's name, or "?". */
const char *replay_sample(struct replay *replay, struct raw_sample sample);
const char *replay_name(struct replay *replay, u64 time, u32 pid, u64 ip);
