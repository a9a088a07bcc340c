package rule

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

// These are the limits on one rule's templates on one node, summed over all their runs. Work is counted instead of
// timed, so that a rule gives the same result on every machine. One unit of work is about one byte handled.
const (
	maxOutput = 256 << 10
	maxWork   = 16 << 20
	// maxDepth bounds the nesting of values and of ranges. An error takes quadratic time to leave nested ranges.
	maxDepth = 64

	// stepWork is charged for each step of a template, such as a write or a call of a function.
	stepWork = 64
	// valueWork is charged for each value, on top of its bytes.
	valueWork = 16
	// callWork is charged for the stack that a call of a template uses. Without it, endless recursion
	// would grow the stack by a hundred megabytes.
	callWork = 4 << 10
	// blockWork is charged for the stack of each block around such a call.
	blockWork = 512
)

var (
	errTooMuchWork   = errors.New("the template does too much work")
	errTooDeep       = fmt.Errorf("the template nests more than %d ranges", maxDepth)
	errTooMuchOutput = fmt.Errorf("the template yields more than %d KiB", maxOutput>>10)
)

// meter collects a template's output, and ends the run when a limit is exceeded.
type meter struct {
	spent
	output []byte // of this run
	ranges int    // around the calls of templates that are in progress
}

// spent is how much of the limits has been used.
type spent struct {
	work    float64 // It is a float so that products of estimates cannot overflow.
	written int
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
		call = f.CallSlice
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
	var s scale
	for _, v := range values {
		s.add(v, 0)
	}
	return float64(s.total)
}

// scale sums the weights of values and their parts.
type scale struct{ total int }

func (s *scale) isFull() bool { return s.total > maxWork }

func (s *scale) add(v reflect.Value, depth int) {
	s.total += valueWork
	if depth > maxDepth {
		s.total += maxWork
	}
	if s.isFull() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		s.total += v.Len()
	case reflect.Float64:
		s.total += exponent(v.Float())
	case reflect.Complex128:
		s.total += exponent(real(v.Complex())) + exponent(imag(v.Complex()))
	case reflect.Interface, reflect.Pointer:
		s.add(v.Elem(), depth)
	case reflect.Struct:
		for _, field := range v.Fields() {
			s.add(field, depth+1)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && !s.isFull(); i++ {
			s.add(v.Index(i), depth+1)
		}
	case reflect.Map:
		entry := v.MapRange()
		for !s.isFull() && entry.Next() {
			s.add(entry.Key(), depth+1)
			s.add(entry.Value(), depth+1)
		}
	default:
	}
}

// exponent returns the magnitude of a float's binary exponent. The work of printing the float grows with it.
func exponent(f float64) int {
	_, e := math.Frexp(f)
	return max(e, -e)
}
