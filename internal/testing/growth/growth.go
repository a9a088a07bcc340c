// Package growth measures how the cost of some work grows with its input. It measures
// CPU time and bytes allocated, which a busy machine changes little.
package growth

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// factor is how many times larger the large input is than the usual one.
	factor = 10
	// maxGrowth is the largest growth that counts as linear. Sorting and caches push it above 10; quadratic growth is 100.
	maxGrowth = 20
	samples   = 9
)

// Linear runs the work that prepare returns at the usual size and at ten times that size, and fails the benchmark if either cost grows
// much faster than the size. The work must stay on its goroutine.
func Linear(b *testing.B, usual int, prepare func(size int) (work func())) {
	b.Helper()
	small, large := prepare(usual), prepare(factor*usual)
	// Keep the cheapest sample at each size. The small work runs ten times a sample, so that both samples are about as long.
	infinite := cost{math.Inf(1), math.Inf(1)}
	smallCost, largeCost := infinite, infinite
	for range samples {
		smallCost = smallCost.least(measure(b, small, factor))
		largeCost = largeCost.least(measure(b, large, 1))
	}
	b.ReportMetric(0, "ns/op") // Zero hides the default metric.
	compare(b, "cpu-ms", smallCost.milliseconds, largeCost.milliseconds)
	compare(b, "alloc-KiB", smallCost.kibibytes, largeCost.kibibytes)
}

// compare reports one cost at both sizes, and fails the benchmark if it has grown too much.
func compare(b *testing.B, unit string, small, large float64) {
	b.ReportMetric(small, "usual-"+unit)
	b.ReportMetric(large, "tenfold-"+unit)
	b.ReportMetric(large/small, "growth-"+unit)
	if large > maxGrowth*small {
		b.Errorf("%d times the input takes %.1f times the %s: %.2f, then %.2f", factor, large/small, unit, small, large)
	}
}

type cost struct{ milliseconds, kibibytes float64 }

func (c cost) least(o cost) cost {
	return cost{min(c.milliseconds, o.milliseconds), min(c.kibibytes, o.kibibytes)}
}

// measure returns the mean cost of some runs. The garbage collector is off meanwhile, since it would run at one size and not the other.
func measure(b *testing.B, work func(), runs int) cost {
	runtime.GC()
	gcPercent := debug.SetGCPercent(-1)
	defer debug.SetGCPercent(gcPercent)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start := spent(b)
	for range runs {
		work()
	}
	end := spent(b)
	return cost{
		milliseconds: (end.milliseconds - start.milliseconds) / float64(runs),
		kibibytes:    (end.kibibytes - start.kibibytes) / float64(runs),
	}
}

// spent returns the CPU time of this thread, and the allocations of the whole process, so far.
func spent(b *testing.B) cost {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return cost{float64(threadTime(b)) / float64(time.Millisecond), float64(memory.TotalAlloc) / 1024}
}

// CPUTime returns the CPU time that work takes. The work must stay on its goroutine.
func CPUTime(b *testing.B, work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start := threadTime(b)
	work()
	return threadTime(b) - start
}

func threadTime(b *testing.B) time.Duration {
	var clock unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &clock); err != nil {
		b.Fatal(err)
	}
	return time.Duration(clock.Nano())
}
