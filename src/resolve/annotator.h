/*
 * A sink that adds names, files, lines and inlined frames to saved samples, and passes them on. It
 * reads only binaries that have the recorded build id.
 */
#pragma once

#include "model/sample.h"
#include "symbol/downloads.h"

struct annotator;

/* `next` must outlive it, and so must `downloads`, which may be NULL. */
struct annotator *annotator_create(struct sink *next, bool wants_lines,
				   struct downloads *downloads);
void annotator_destroy(struct annotator *annotator);

struct sink *annotator_sink(struct annotator *annotator);

/* Says which files' frames were left as they were, and why. */
void annotator_report(const struct annotator *annotator);
