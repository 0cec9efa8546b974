#include "event/pmu.h"

#include <errno.h>
#include <sched.h>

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

	AUTO_FREE char *type = fs_read("%s/%s/type", pmus->root, name);

	if (!type)
		return NULL;

	struct pmu *pmu = xcalloc(1, sizeof(*pmu));
	AUTO_FREE char *cpus = fs_read("%s/%s/cpus", pmus->root, name);
	AUTO_FREE char *max_precise = fs_read("%s/%s/caps/max_precise", pmus->root, name);

	pmu->name = xstrdup(name);
	pmu->directory = xasprintf("%s/%s", pmus->root, name);
	pmu->type = strtoul(type, NULL, 10);
	pmu->max_precise = max_precise ? strtoul(max_precise, NULL, 10) : 0;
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
		/* A hybrid design without small cores still has their PMU, half described. */
		if (cores[count] && cpus_count(&cores[count]->cpus))
			count++;
	}
	return count;
}

bool pmus_have_cores(struct pmus *pmus)
{
	const struct pmu *cores[MAX_CORE_PMUS];

	return pmu_cores(pmus, cores) > 0;
}

void pmus_learn_cpu(const struct pmus *pmus, u32 cpu)
{
	array_for_each(pmu, &pmus->loaded) {
		if (cpus_has(&(*pmu)->cpus, cpu))
			return;
	}
	array_for_each(pmu, &pmus->loaded) {
		AUTO_FREE char *list =
			(*pmu)->has_own_cpus ? fs_read("%s/cpus", (*pmu)->directory) : NULL;
		struct cpus now;

		if (list && cpus_parse(&now, list) && cpus_has(&now, cpu))
			cpus_add(&(*pmu)->cpus, cpu);
	}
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

bool pmu_refuses(const struct pmus *pmus, const struct pmu *pmu, struct perf_event_attr attr)
{
	if (!pmus->try_open)
		return false;
	attr.size = sizeof(attr);
	attr.disabled = 1;

	u32 cpu = pmu->has_own_cpus ? cpus_end(&pmu->cpus) - 1 : (u32)sched_getcpu();
	int error = pmus->try_open(&attr, cpu);

	return error == ENOENT || error == ENXIO || error == EINVAL || error == EOPNOTSUPP;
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

	if (!format)
		return log_error("cannot read %s/format/%s: %s", pmu->directory, term,
				 strerror(errno));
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

	if (!terms)
		return log_error("cannot read %s/events/%s: %s", pmu->directory, name,
				 strerror(errno));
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
