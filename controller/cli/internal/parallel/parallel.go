// Package parallel spreads the same work for many nodes over all cores.
package parallel

import (
	"runtime"
	"sync"
)

// Map returns the result of f for each item, in the items' order.
func Map[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	workers := runtime.GOMAXPROCS(0)
	var running sync.WaitGroup
	for first := range workers {
		running.Go(func() {
			for i := first; i < len(items); i += workers {
				results[i] = f(items[i])
			}
		})
	}
	running.Wait()
	return results
}
