#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"

void log_note(const char *format, ...)
{
	char message[2048], safe[ESCAPED_SIZE(sizeof(message))];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	*escape(safe, message, strlen(message), ESCAPE_TERMINAL) = '\0';
	fprintf(stderr, "tgprof: %s\n", safe);
}
