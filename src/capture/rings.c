#include "capture/rings.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/thread.h"

static int create_ring(u32 size)
{
	return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "tgprof_ring", 0, 0, size, NULL);
}

static int explain_failure(int error)
{
	if (error == EPERM)
		return log_error(
			"the kernel refused to create a BPF map: in a container, use --privileged; otherwise check lockdown and seccomp");
	return log_error("cannot create the ring buffers: %s%s", strerror(error),
			 error == ENOMEM ? "; try a smaller --buffer" : "");
}

int rings_init(struct rings *rings)
{
	AUTO_CLOSE int pattern = create_ring(getpagesize());
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = pattern);

	rings->by_cpu = xcalloc(rings->cpu_count, sizeof(*rings->by_cpu));
	rings->map_fd = -1;
	if (pattern < 0)
		return explain_failure(-pattern);
	rings->map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "rings", sizeof(u32),
				       sizeof(u32), rings->cpu_count, &options);
	return rings->map_fd < 0 ? explain_failure(-rings->map_fd) : 0;
}

/* The kernel offers the data twice over. Only one record's length of the repeat is mapped. */
static size_t mapped_size(const struct rings *rings)
{
	return getpagesize() + rings->size +
	       MIN(rings->size, roundup(rings->max_record, (u64)getpagesize()));
}

static int map_ring(struct cpu_ring *each)
{
	size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, each->fd, 0);

	if (consumer == MAP_FAILED)
		return -1;
	each->ring.consumer = consumer;

	u8 *producer =
		mmap(NULL, mapped_size(each->owner), PROT_READ, MAP_SHARED, each->fd, (off_t)page);

	if (producer == MAP_FAILED)
		return -1;
	each->ring.producer = (const u64 *)producer;
	each->ring.data = producer + page;
	each->ring.size = each->owner->size;
	return 0;
}

static void *make_ring(void *argument)
{
	struct cpu_ring *each = argument;

	each->fd = create_ring(each->owner->size);
	if (each->fd < 0 || map_ring(each) ||
	    bpf_map_update_elem(each->owner->map_fd, &each->cpu, &each->fd, BPF_ANY))
		each->error = errno;
	return NULL;
}

void rings_start_adding(struct rings *rings, const struct cpus *cpus)
{
	for (u32 cpu = 0; rings->size && cpu < rings->cpu_count; cpu++) {
		struct cpu_ring *each = &rings->by_cpu[cpu];

		if (!cpus_has(cpus, cpu) || each->owner)
			continue;
		*each = (struct cpu_ring){
			.owner = rings, .cpu = cpu, .fd = -1, .being_made = true
		};
		each->has_maker = thread_start(&each->maker, make_ring, each);
		if (!each->has_maker)
			make_ring(each);
	}
}

static void wait_until_made(struct cpu_ring *each)
{
	if (each->has_maker)
		pthread_join(each->maker, NULL);
	each->being_made = each->has_maker = false;
}

int rings_finish_adding(struct rings *rings, int epoll_fd)
{
	/* Edge-triggered: the newest records always stay behind for the next merge. */
	struct epoll_event wake = { .events = EPOLLIN | EPOLLET };

	for (struct cpu_ring *each = rings->by_cpu; each < rings->by_cpu + rings->cpu_count;
	     each++) {
		if (!each->being_made)
			continue;
		wait_until_made(each);
		if (each->error)
			return explain_failure(each->error);
		if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, each->fd, &wake))
			return explain_failure(errno);
		array_push(&rings->ready, &each->ring);
	}
	return 0;
}

bool rings_hold_over(const struct rings *rings, u64 bytes)
{
	array_for_each(ring, &rings->ready) {
		if (ring_used(*ring) > bytes)
			return true;
	}
	return false;
}

void rings_deinit(struct rings *rings)
{
	if (!rings->by_cpu)
		return;
	for (struct cpu_ring *each = rings->by_cpu; each < rings->by_cpu + rings->cpu_count;
	     each++) {
		wait_until_made(each);
		if (each->ring.consumer)
			munmap(each->ring.consumer, getpagesize());
		if (each->ring.producer)
			munmap((void *)each->ring.producer, mapped_size(rings));
		if (each->owner)
			close_fd(&each->fd);
	}
	close_fd(&rings->map_fd);
	free(rings->by_cpu);
	free(rings->ready.items);
}
