#include "event/pmu.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"

void pmus_deinit(struct pmus *pmus)
{
	array_for_each(pmu, &pmus->loaded) {
		free((*pmu)->name);
		free((*pmu)->directory);
		free(*pmu);
	}
	free(pmus->loaded.items);
}

const struct pmu *pmu_find(struct pmus *pmus, const char *name)
{
	array_for_each(pmu, &pmus->loaded) {
		if (streq((*pmu)->name, name))
			return *pmu;
	}

	long type = fs_read_number(-1, "%s/%s/type", pmus->root, name);

	if (type < 0)
		return NULL;

	struct pmu *pmu = xcalloc(1, sizeof(*pmu));
	AUTO_FREE char *cpus = fs_read("%s/%s/cpus", pmus->root, name);

	pmu->name = xstrdup(name);
	pmu->directory = xasprintf("%s/%s", pmus->root, name);
	pmu->type = type;
	pmu->has_own_cpus = cpus && cpus_parse(&pmu->cpus, cpus);
	array_push(&pmus->loaded, pmu);
	return pmu;
}

size_t pmu_cores(struct pmus *pmus, const struct pmu *cores[MAX_CORE_PMUS])
{
	cores[0] = pmu_find(pmus, "cpu");
	if (cores[0])
		return 1;

	AUTO_GLOB glob_t lists = fs_glob("%s/*/cpus", pmus->root);
	size_t count = 0;

	for (size_t i = 0; i < lists.gl_pathc && count < MAX_CORE_PMUS; i++) {
		*strrchr(lists.gl_pathv[i], '/') = '\0';
		cores[count] = pmu_find(pmus, basename(lists.gl_pathv[i]));
		count += cores[count] != NULL;
	}
	return count;
}

bool pmu_serves_tasks(const struct pmu *pmu)
{
	return after_prefix(pmu->name, "ibs_") ||
	       !(fs_exists("%s/cpumask", pmu->directory) ||
		 fs_exists("%s/nr_addr_filters", pmu->directory));
}

bool pmu_has_event(const struct pmu *pmu, const char *name)
{
	return name[0] && name[0] != '.' && fs_exists("%s/events/%s", pmu->directory, name);
}

bool pmu_has_term(const struct pmu *pmu, const char *name)
{
	return name[0] && name[0] != '.' && fs_exists("%s/format/%s", pmu->directory, name);
}

u32 pmu_max_precise(const struct pmu *pmu)
{
	return fs_read_number(0, "%s/caps/max_precise", pmu->directory);
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
	if (streq(name, "config"))
		return &attr->config;
	if (streq(name, "config1"))
		return &attr->config1;
	return streq(name, "config2") ? &attr->config2 : NULL;
}

/* Spreads `value` over the bits that a format such as "config:8-15,40-47" lists. */
static int encode_bits(const struct pmu *pmu, const char *term, u64 value,
		       struct perf_event_attr *attr)
{
	AUTO_FREE char *format = fs_read("%s/format/%s", pmu->directory, term);
	char *ranges = format;
	__u64 *word = format ? config_word(attr, strsep(&ranges, ":")) : NULL;
	struct cpus bits; /* the same list syntax */
	u64 rest = value;

	if (!word || !ranges || !cpus_parse(&bits, ranges))
		return log_error("term '%s' of PMU '%s' has a format that tgprof cannot encode",
				 term, pmu->name);
	for (u32 bit = 0; bit < 64; bit++) {
		if (!cpus_has(&bits, bit))
			continue;
		*word = (*word & ~((u64)1 << bit)) | (rest & 1) << bit;
		rest >>= 1;
	}
	if (rest)
		return log_error("%s=%#lx is too large: PMU '%s' gives it %u bits", term, value,
				 pmu->name, cpus_count(&bits));
	return 0;
}

static int unknown_term(const struct pmu *pmu, const char *term)
{
	AUTO_GLOB glob_t known = fs_glob("%s/[ef]*/*", pmu->directory);
	struct suggestions near = { .typed = term };

	for (size_t i = 0; i < known.gl_pathc; i++)
		suggest_offer(&near, basename(known.gl_pathv[i]));
	return log_error("PMU '%s' has no term or event '%s': %s", pmu->name, term,
			 suggest_text(&near, "see its format/ directory in " PMU_SYSFS));
}

static int encode_term(const struct pmu *pmu, char *term, struct perf_event_attr *attr)
{
	char *text = term;
	const char *name = strsep(&text, "=");
	__u64 *word = config_word(attr, name);
	u64 value = 1;

	if (text && !parse_u64(text, &value))
		return log_error("term '%s' needs a number, not '%s'", name, text);
	if (word) {
		*word = value;
		return 0;
	}
	return pmu_has_term(pmu, name) ? encode_bits(pmu, name, value, attr) :
					 unknown_term(pmu, name);
}

static int encode_named_event(const struct pmu *pmu, const char *name, struct perf_event_attr *attr)
{
	AUTO_FREE char *terms = fs_read("%s/events/%s", pmu->directory, name);

	for (char *rest = terms; rest;) {
		if (encode_term(pmu, strsep(&rest, ","), attr))
			return -1;
	}
	return 0;
}

int pmu_encode(const struct pmu *pmu, const char *terms, struct perf_event_attr *attr)
{
	AUTO_FREE char *copy = xstrdup(terms);

	attr->type = pmu->type;
	for (char *rest = *copy ? copy : NULL; rest;) {
		char *term = strsep(&rest, ",");

		if (pmu_has_event(pmu, term) ? encode_named_event(pmu, term, attr) :
					       encode_term(pmu, term, attr))
			return -1;
	}
	return 0;
}
