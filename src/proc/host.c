#include "proc/host.h"

#include "model/sample.h"

void mapping_list_deinit(struct mapping_list *list)
{
	free(list->all.items);
	free(list->text);
}

static u64 no_present(struct host *host UNUSED)
{
	return 0;
}

static s64 no_offset(struct host *host UNUSED)
{
	return 0;
}

static bool every_process(struct host *host UNUSED, u32 pid UNUSED)
{
	return true;
}

static bool no_process(struct host *host UNUSED, u32 pid UNUSED)
{
	return false;
}

static void no_mappings(struct host *host UNUSED, u32 pid UNUSED, struct mapping_list *list UNUSED)
{
}

static void no_changes(struct host *host UNUSED)
{
}

static bool no_memory(struct host *host UNUSED, u32 tid UNUSED, u64 address UNUSED,
		      void *buffer UNUSED, size_t size UNUSED)
{
	return false;
}

static int no_file(struct host *host UNUSED, const struct file_request *request UNUSED,
		   struct stat *status UNUSED, struct root **root UNUSED)
{
	return -1;
}

static bool no_perf_map(struct host *host UNUSED, u32 pid UNUSED, u32 tid UNUSED,
			struct perf_map_location *location UNUSED)
{
	return false;
}

static const void *no_vdso(struct host *host UNUSED, size_t *size)
{
	*size = 0;
	return NULL;
}

static const char *no_kernel_name(struct host *host UNUSED, u64 address UNUSED)
{
	return NULL;
}

static const char *no_cgroup_name(struct host *host UNUSED, u64 id UNUSED, u32 tid UNUSED)
{
	return NULL;
}

static void ignore_cgroup(struct host *host UNUSED, u64 id UNUSED, const char *path UNUSED)
{
}

static int no_node(struct host *host UNUSED, u32 tid UNUSED, u64 page UNUSED)
{
	return NODE_UNKNOWN;
}

static u32 no_runs(struct host *host UNUSED, u32 tid UNUSED, u64 ip UNUSED, u32 wanted UNUSED,
		   u64 patience_ns UNUSED, u64 registers[][REGISTER_WORDS] UNUSED)
{
	return 0;
}

void host_init(struct host *host)
{
	*host = (struct host){
		.now = no_present,
		.wall_offset = no_offset,
		.is_target = every_process,
		.is_gone = no_process,
		.read_mappings = no_mappings,
		.read_changes = no_changes,
		.read_memory = no_memory,
		.locate_file = no_file,
		.find_perf_map = no_perf_map,
		.vdso = no_vdso,
		.kernel_name = no_kernel_name,
		.cgroup_name = no_cgroup_name,
		.add_cgroup = ignore_cgroup,
		.node_of_page = no_node,
		.catch_runs = no_runs,
	};
	host->own_root = root_get(&host->roots, 0);
}

void host_deinit(struct host *host)
{
	root_put(host->own_root);
	free(host->roots.all.items);
}
