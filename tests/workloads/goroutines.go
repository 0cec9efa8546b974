// Calls during which stacks grow and move, goroutines change threads, and panics unwind.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

var input = bufio.NewReader(os.Stdin)

//go:noinline
func grow(depth int) int {
	var frame [256]byte
	frame[depth] = 1
	if depth == 0 {
		runtime.GC()
		time.Sleep(5 * time.Millisecond)
		return 0
	}
	return grow(depth-1) + int(frame[depth])
}

//go:noinline
func handle(name string, id int) int {
	if id%4 == 3 {
		panic(name)
	}
	if id == 0 {
		fmt.Println(`{"inside":true}`)
		input.ReadString('\n')
	}
	return grow(50) + id
}

func main() {
	fmt.Println("{}")
	input.ReadString('\n')
	var group sync.WaitGroup
	results := make([]int, 8)
	for id := range results {
		group.Add(1)
		go func(id int) {
			defer group.Done()
			defer func() { recover() }()
			results[id] = handle("order and more"[:5], id)
		}(id)
	}
	group.Wait()
	total := 0
	for _, result := range results {
		total += result
	}
	fmt.Printf("{\"total\":%d}\n", total)
}
