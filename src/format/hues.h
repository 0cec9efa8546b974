/* The colours of a flame graph's boxes, which the SVG and the page share. */
#pragma once

#include "model/labels.h"

/* In degrees. Boxes other than states vary by up to 30 more, to tell neighbours apart. */
u32 hue_of_label(const struct labels *labels, u32 id);
