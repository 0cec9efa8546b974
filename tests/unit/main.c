#include "unit.h"

int main(void)
{
	return base_tests() + event_tests() + field_tests() + kernel_tests() + memory_tests() +
		       merge_tests() + query_tests() + sideband_tests() + site_tests() +
		       space_tests() + tracker_tests() + naming_tests() + unwind_tests() !=
	       0;
}
