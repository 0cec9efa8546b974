/* Burns CPU in main > outer > hot. Then it runs the rest of its arguments, if there are any. */
#include "workload.h"

#ifndef HOT
#define HOT hot
#endif
#ifndef LINKAGE
#define LINKAGE
#endif

/* Neighbours whose names must never show. */
#define FILL1(n)                     \
	int filler_##n(int x);       \
	int filler_##n(int x)        \
	{                            \
		return x * 1##n + 7; \
	}
#define FILL5(n) FILL1(n##0) FILL1(n##1) FILL1(n##2) FILL1(n##3) FILL1(n##4)
#define FILL50(n)   \
	FILL5(n##0) \
	FILL5(n##1) \
	FILL5(n##2) \
	FILL5(n##3) FILL5(n##4) FILL5(n##5) FILL5(n##6) FILL5(n##7) FILL5(n##8) FILL5(n##9)
#define FILL250(n) FILL50(n##0) FILL50(n##1) FILL50(n##2) FILL50(n##3) FILL50(n##4)

LINKAGE void HOT(double duration);
void outer(double duration);

FILL250(1)

LINKAGE KEEP void HOT(double duration)
{
	burn(duration);
}

KEEP void outer(double duration)
{
	HOT(duration);
	NO_TAIL_CALL();
}

FILL250(2)

int main(int argc, char **argv)
{
	ready();
	outer(argc > 1 ? strtod(argv[1], NULL) : 0.2);
	if (argc > 2)
		execv(argv[2], argv + 2);
	return 0;
}
