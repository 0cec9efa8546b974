/* Reads objects through the standard containers and through virtual calls. */
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include <time.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#define KEEP extern "C" __attribute__((noinline))

constexpr long COUNT = 1 << 17;

namespace shop
{
struct Item {
	long id, price, stock;
	char name[64];
};

struct Shape {
	virtual ~Shape() = default;
	virtual long area() const = 0;
	long scale = 1;
};

struct Box : Shape {
	char label[64] = {};
	long width = 2;
	long area() const override
	{
		return scale * width;
	}
};
}

using shop::Item;

static volatile long sink;

static long scatter(long i)
{
	return (i * 40503 + 1) & (COUNT - 1);
}

KEEP long in_vector(const std::vector<Item> &items)
{
	long sum = 0;

	for (const Item &item : items)
		sum += item.price;
	for (size_t i = 0; i < items.size(); i++)
		sum += items[scatter(i)].stock;
	return sum;
}

KEEP long in_map(const std::map<long, Item> &items)
{
	long sum = 0;

	for (long i = 0; i < COUNT / 8; i++)
		sum += items.find(scatter(i))->second.price;
	return sum;
}

KEEP long in_hash(const std::unordered_map<long, Item> &items)
{
	long sum = 0;

	for (long i = 0; i < COUNT; i++)
		sum += items.find(scatter(i))->second.price;
	return sum;
}

KEEP long in_list(const std::list<Item> &items)
{
	long sum = 0;

	for (const Item &item : items)
		sum += item.stock;
	return sum;
}

KEEP long in_shapes(const std::vector<std::unique_ptr<shop::Shape> > &shapes)
{
	long sum = 0;

	for (long i = 0; i < COUNT; i++)
		sum += shapes[scatter(i)]->area();
	return sum;
}

template <typename Work> static void repeat(double seconds, Work work)
{
	for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
		sink = work();
}

int main(int, char **argv)
{
	std::vector<Item> vector(COUNT);
	std::map<long, Item> map;
	std::unordered_map<long, Item> hash;
	std::list<Item> list(COUNT);
	std::vector<std::unique_ptr<shop::Shape> > shapes;
	double each = atof(argv[1]);

	for (long i = 0; i < COUNT; i++) {
		map[i] = hash[i] = Item();
		shapes.emplace_back(new shop::Box);
	}
	printf("{\"pid\":%d}\n", getpid());
	fflush(stdout);
	getchar();
	repeat(each, [&] { return in_vector(vector); });
	repeat(each, [&] { return in_map(map); });
	repeat(each, [&] { return in_hash(hash); });
	repeat(each, [&] { return in_list(list); });
	repeat(each, [&] { return in_shapes(shapes); });
}
