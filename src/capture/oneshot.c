#include "capture/oneshot.h"

#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "capture/perf.h"

#define RING_BYTES (16 * KIB)

/* perf's numbers for ax, bx, cx, dx, si, di, bp, sp, then r8 to r15; and their words in pt_regs. */
#define WANTED_REGISTERS 0xff00ff
static const u8 word_of[] = { 10, 5, 11, 12, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 };

struct hit_record {
	struct perf_event_header header;
	u64 abi;
	u64 registers[ARRAY_SIZE(word_of)];
};

static int read_hits(const struct perf_event_mmap_page *page, u32 wanted,
		     u64 hits[][REGISTER_WORDS])
{
	u64 head = MIN(__atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), page->data_size);
	u32 count = 0;

	for (u64 at = 0; range_fits(at, sizeof(struct hit_record), head) && count < wanted;) {
		const struct hit_record *record =
			(const void *)((const char *)page + page->data_offset + at);

		if (record->header.type == PERF_RECORD_SAMPLE &&
		    record->header.size == sizeof(*record)) {
			memset(hits[count], 0, sizeof(hits[count]));
			for (size_t i = 0; i < ARRAY_SIZE(word_of); i++)
				hits[count][word_of[i]] = record->registers[i];
			count++;
		}
		at += record->header.size;
	}
	return (int)count;
}

int oneshot_catch(u32 tid, u64 ip, u32 wanted, u64 patience_ns, u64 hits[][REGISTER_WORDS])
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_X,
		.bp_addr = ip,
		.bp_len = sizeof(long),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_REGS_USER,
		.sample_regs_user = WANTED_REGISTERS,
		.wakeup_events = wanted,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	AUTO_CLOSE int fd = perf_open(&attr, (int)tid, -1, -1);
	size_t size = getpagesize() + RING_BYTES;
	struct perf_event_mmap_page *page =
		fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct pollfd filled = { .fd = fd, .events = POLLIN };

	if (page == MAP_FAILED)
		return -1;
	/* The kernel disables it after that many hits, even if we are slow to wake. */
	if (!ioctl(fd, PERF_EVENT_IOC_REFRESH, wanted))
		ppoll(&filled, 1, &(struct timespec){ .tv_nsec = (long)patience_ns }, NULL);

	int count = read_hits(page, wanted, hits);

	munmap(page, size);
	return count;
}
