/* Decodes what PEBS and IBS say about an access. */
#pragma once

#include "bpf/records.h"
#include "model/sample.h"

struct memory_access source_decode(enum memory_source source, const struct sample_payload *payload);
