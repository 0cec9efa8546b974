/*
 * A sink that adds files, lines and inlined frames to saved samples, and passes them on. It reads
 * only binaries that have the recorded build id.
 */
#pragma once

#include "model/sample.h"

struct annotator;

/* `next` must outlive it. */
struct annotator *annotator_create(struct sink *next);
void annotator_destroy(struct annotator *annotator);

struct sink *annotator_sink(struct annotator *annotator);

/* Says which files' frames were left as they were, and why. */
void annotator_report(const struct annotator *annotator);
