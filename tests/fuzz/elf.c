/* An ELF file: its symbols, PLT, unwind rules and lines, and a step by each rule. */
#include "fuzz.h"
#include "symbol/image.h"
#include "unwind/rule.h"

#define SITES 48

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(data, size);
	struct image *image = image_create(fd, &(struct debug_search){ .path = "/input" },
					   &(struct image_options){ true, true });
	u64 start = 0, length = 0, unused;

	array_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X) {
			start = segment->p_offset;
			length = segment->p_filesz;
		}
	}
	for (u64 i = 0; i < SITES; i++) {
		struct site *site = image_site(image, start + length / SITES * i, i % 2);
		const struct rule *rule = rule_for(site);

		if (rule->kind == RULE_SIMPLE || rule->kind == RULE_EXPRESSION)
			rule_step(rule, &(struct cursor){ .stack = data, .size = size });
		image_variable(image, i * 256, &unused);
	}
	image_destroy(image);
	return 0;
}
