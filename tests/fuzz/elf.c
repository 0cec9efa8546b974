/* An ELF file: its symbols, PLT, vtables, unwind rules and lines, and a step by each rule. */
#include "fuzz.h"
#include "memory/vtables.h"
#include "symbol/module.h"
#include "unwind/rule.h"

#define SITES 48
#define DATA_BYTES 1024

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(data, size);
	struct host host = {};
	struct files files = { .host = &host };
	struct modules modules = { .files = &files, .wants_lines = true };
	struct file file = { .path = "/input", .was_found = true, .fd = fd }, copy;

	fstat(fd, &file.status);
	copy = file;

	struct module *module = module_create(&modules, &file, &(struct file_view){});
	struct image *image = module->image;
	u64 start = 0, length = 0, unused;

	array_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X) {
			start = segment->p_offset;
			length = segment->p_filesz;
		}
	}
	for (u64 i = 0; i < SITES; i++) {
		struct site *site = module_site(module, start + length / SITES * i, i % 2);
		const struct rule *rule = rule_for(site);

		if (rule->kind == RULE_SIMPLE || rule->kind == RULE_EXPRESSION)
			rule_step(rule, &(struct cursor){ .stack = data, .size = size });
		image_variable(image, i * 256, &unused);
	}
	array_for_each(segment, &image->segments) {
		for (u64 at = 0; segment->p_flags & PF_W && at < MIN(segment->p_filesz, DATA_BYTES);
		     at += 8) {
			vtables_find(module, segment->p_vaddr + at);
			vtables_name_slot(module, segment->p_vaddr + at, &unused);
		}
	}
	/* A copy is compared with the first. */
	module_destroy(module_create(&modules, &copy, &(struct file_view){}));
	module_destroy(module);
	modules_deinit(&modules);
	return 0;
}
