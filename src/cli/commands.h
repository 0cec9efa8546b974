/* Each command returns the exit status. */
#pragma once

#include "cli/options.h"

int record_command(struct options *options);
int stat_command(struct options *options);
int top_command(struct options *options);
int report_command(struct options *options);
int doctor_command(struct options *options);
int list_command(struct options *options);
