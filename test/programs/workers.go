// Eight goroutines pass one line 25 times each, while the runtime preempts them with signals.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

var total int64

func add(amount int64) {
	atomic.AddInt64(&total, amount) // @add
}

func main() {
	var workers sync.WaitGroup
	for id := int64(1); id <= 8; id++ {
		workers.Add(1)
		go func(amount int64) {
			defer workers.Done()
			for i := 0; i < 25; i++ {
				add(amount)
				runtime.GC()
			}
		}(id)
	}
	workers.Wait()
	runtime.Breakpoint()
	fmt.Println("total", total)
}
