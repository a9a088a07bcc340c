package rule

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

// A rule's templates are programs that users write, and they run in the controller for every node. The meter in this file counts the work
// that they do and the text that they yield, and stops them at a limit.

// These are the limits on one rule's templates on one node, summed over all their runs. Work is counted instead of
// timed, so that a rule gives the same result on every machine. One unit of work is about one byte handled.
const (
	maxOutput = 256 << 10
	maxWork   = 16 << 20
	// maxDepth bounds the nesting of values and of ranges. To abort n nested ranges takes text/template a time of the order of n².
	maxDepth = 64

	// stepWork is charged for each step of a template, such as a write or a call of a function.
	stepWork = 64
	// valueWork is charged for each value, on top of its bytes.
	valueWork = 16
	// callWork is charged for the stack that a call of a template uses. Without it, endless recursion
	// would grow the stack by a hundred megabytes.
	callWork = 4 << 10
	// blockWork is charged for the stack of each if, with or range block around such a call.
	blockWork = 512
)

var (
	errTooMuchWork   = errors.New("the template does too much work")
	errTooDeep       = fmt.Errorf("the template nests more than %d ranges", maxDepth)
	errTooMuchOutput = fmt.Errorf("the template yields more than %d KiB", maxOutput>>10)
)

// meter is the io.Writer of a running template. It collects the output, and ends the run with an error when a limit is exceeded.
type meter struct {
	spent
	output []byte // what this run has written
	ranges int    // how many range blocks enclose the {{template}} calls that are in progress; maxDepth bounds it
}

// spent is how much of the limits has been used.
type spent struct {
	work    float64 // This is a float so that products of estimates cannot overflow.
	written int     // bytes of output
}

func (m *meter) Write(p []byte) (int, error) {
	m.written += len(p)
	if m.written > maxOutput {
		return 0, errTooMuchOutput
	}
	m.output = append(m.output, p...)
	return len(p), m.charge(stepWork)
}

func (m *meter) charge(work float64) error {
	m.work += work
	if m.work > maxWork {
		return errTooMuchWork
	}
	return nil
}

// wrap returns a version of function that charges for its arguments and results. If estimate is not
// nil, the estimated work is also charged, before the call.
func (m *meter) wrap(function any, estimate estimate) any {
	f := reflect.ValueOf(function)
	call := f.Call
	if f.Type().IsVariadic() {
		call = f.CallSlice // MakeFunc passes the variadic arguments as one slice.
	}
	// Not every function can return an error, but text/template turns a panic into one.
	charge := func(work float64) {
		if err := m.charge(work); err != nil {
			panic(err)
		}
	}
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) []reflect.Value {
		charge(stepWork + weigh(args...))
		if estimate != nil {
			charge(estimate(args))
		}
		results := call(args)
		charge(weigh(results[0]))
		return results
	}).Interface()
}

// weigh returns about how many bytes values would take if printed. It stops counting past maxWork, so
// it ends even for a value that contains itself.
func weigh(values ...reflect.Value) float64 {
	var w weigher
	for _, v := range values {
		w.add(v, 0)
	}
	return float64(w.total)
}

// weigher sums the weights of values and their parts.
type weigher struct{ total int }

func (w *weigher) isOverLimit() bool { return w.total > maxWork }

func (w *weigher) add(v reflect.Value, depth int) {
	w.total += valueWork
	if depth > maxDepth {
		w.total += maxWork // A value that is nested too deeply counts as too heavy.
	}
	if w.isOverLimit() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		w.total += v.Len()
	case reflect.Float64:
		w.total += exponent(v.Float())
	case reflect.Complex128:
		w.total += exponent(real(v.Complex())) + exponent(imag(v.Complex()))
	case reflect.Interface, reflect.Pointer:
		w.add(v.Elem(), depth)
	case reflect.Struct:
		for _, field := range v.Fields() {
			w.add(field, depth+1)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && !w.isOverLimit(); i++ {
			w.add(v.Index(i), depth+1)
		}
	case reflect.Map:
		entry := v.MapRange()
		for !w.isOverLimit() && entry.Next() {
			w.add(entry.Key(), depth+1)
			w.add(entry.Value(), depth+1)
		}
	default:
	}
}

// exponent returns the magnitude of a float's binary exponent. The work of printing the float grows with it.
func exponent(f float64) int {
	_, e := math.Frexp(f)
	return max(e, -e)
}
