/*
 * Where a quotation ends depends on settings of the session that cannot be seen from outside:
 * sql_mode, standard_conforming_strings, and the client's character set.
 */
#pragma once

#include "query/lexer.h"

/* What a server does by default. */
struct reading reading_usual(enum dialect dialect);

/*
 * Returns a lexer whose tokens are those of every reading in which the text is well formed. From
 * where two of those disagree, the text is TOKEN_UNSAFE.
 */
struct lexer readings_agree(const struct sql *sql);
