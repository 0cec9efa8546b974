/* A program in which the kernel's return probe is safe, and a function in which it is not. */
#include "workload.h"

PROBED(long work(long number))
{
	return number * 3 + 1;
}

PROBED(long wrap(long number))
{
	return work(number) + 1;
}

PROBED(void *own_caller(void))
{
	return __builtin_return_address(0);
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? (long)strtod(argv[1], NULL) : 1, total = 0;

	ready();

	double began = seconds(CLOCK_MONOTONIC);

	for (long i = 0; i < count; i++)
		total += wrap(i);
	say("{\"seconds\":%f,\"count\":%ld,\"total\":%ld,\"caller\":%ld}",
	    seconds(CLOCK_MONOTONIC) - began, count, total, (long)own_caller() - (long)main);
	wait_for_line();
	return 0;
}
