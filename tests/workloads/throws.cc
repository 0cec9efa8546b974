// Exceptions that pass through a probed function, which has two overloads.
#include <cstdio>
#include <stdexcept>
#include <string>

namespace shop {

__attribute__((noipa)) long price(long item)
{
	std::string name = std::to_string(item);

	if (item % 2)
		throw std::runtime_error(name);
	if (item == 10) {
		std::puts("{\"inside\":true}");
		std::fflush(stdout);
		while (std::getchar() > '\n')
			continue;
	}
	return item + static_cast<long>(name.size());
}

__attribute__((noipa)) long price(const char *name)
{
	try {
		return price(std::stol(name));
	} catch (const std::exception &) {
		return -1;
	}
}

} // namespace shop

int main()
{
	long total = 0;

	std::puts("{}");
	std::fflush(stdout);
	while (std::getchar() > '\n')
		continue;
	for (long item = 0; item < 20; item++)
		total += shop::price(std::to_string(item).c_str());
	std::printf("{\"total\":%ld}\n", total);
}
