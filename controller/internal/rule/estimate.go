package rule

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// Some template functions can do far more work than the size of their arguments suggests: {{repeat 1000000000 "x"}} would allocate a
// gigabyte. This file estimates the work of such calls, so that a template can be stopped before it makes one. The table [classes] says
// which function gets which estimate.
//
// One unit of work is about one byte handled, and a rule may do maxWork units on a node. Each step of a template, such as a call, costs
// stepWork, and each value costs valueWork on top of its bytes. [weigh] returns the size of values in these units.

// An estimate returns an upper bound on the work of one call of a template function. The call's variadic arguments arrive as one slice.
// Estimating must be cheap too: an estimate does no more work than it returns, and never much more than maxWork.
type estimate func(args []reflect.Value) float64

// floatTextWork is the most that it takes to convert between a float64 and decimal text.
const floatTextWork = 1 << 10

// times returns an estimate that is a multiple of the arguments' size.
func times(factor float64) estimate {
	return func(args []reflect.Value) float64 { return factor * weigh(args...) }
}

// productWork is the product of the lengths of the two longest arguments, where an integer's length is its magnitude.
// For repeat 1000 "abc", that is 3000.
func productWork(args []reflect.Value) float64 {
	longest, secondLongest := 1.0, 1.0
	for _, arg := range args {
		n := length(arg)
		if n > longest {
			longest, secondLongest = n, longest
		} else if n > secondLongest {
			secondLongest = n
		}
	}
	return longest * secondLongest
}

// pairWork estimates the work of comparing each part of the first argument with each part of the second.
func pairWork(args []reflect.Value) float64 { return weigh(args[0]) * weigh(args[1]) / valueWork }

// uniqWork estimates the work of comparing each item of a list with each other one. That is the list's size times its length, scaled down.
func uniqWork(args []reflect.Value) float64 { return weigh(args[0]) * length(args[0]) / 8 }

// splitWork estimates the work of finding the first argument in the last, and of storing the pieces.
func splitWork(args []reflect.Value) float64 {
	separator, text := args[0], args[len(args)-1]
	search := length(separator) * length(text) / valueWork
	if search > maxWork { // Counting the pieces would itself be too much work.
		return search
	}
	return search + stepWork*float64(strings.Count(text.String(), separator.String()))
}

// sequenceWork estimates the work of generating a sequence of numbers, assuming a step of one. The bounds' magnitudes add up to at least
// the distance between them: seq -5 10 counts as 15 values.
func sequenceWork(args []reflect.Value) float64 {
	span := 0.0
	for _, bound := range operands(args) {
		span += length(bound)
	}
	return span * valueWork
}

// floatWork estimates the work of parsing the operands that are strings as floats.
func floatWork(args []reflect.Value) (work float64) {
	for _, operand := range operands(args) {
		if _, isText := reflect.TypeAssert[string](operand); isText {
			work += floatTextWork
		}
	}
	return work
}

// decimalWork estimates the work of functions such as mulf, which compute with exact decimals. The result can have as many bits as all the
// operands together, and multiplication takes time that is quadratic in the bits.
func decimalWork(args []reflect.Value) float64 {
	const mantissa = 64
	bits := 0.0
	for _, operand := range operands(args) {
		bits += mantissa
		switch v := operand.Interface().(type) {
		case float64:
			bits += float64(exponent(v))
		case string:
			number, _ := strconv.ParseFloat(v, 64) // Sprig takes what is not a number as zero.
			bits += float64(exponent(number))
		}
	}
	return floatWork(args) + 4*bits + bits*bits/1024
}

// jsonWork estimates the work of decoding JSON. Every other byte can start a value, and a number with an exponent, such as 1e300, can be
// slow to parse.
func jsonWork(args []reflect.Value) float64 {
	text := args[0].String()
	work := float64(len(text)) * valueWork
	for i := 1; i < len(text); i++ {
		if afterDigit := '0' <= text[i-1] && text[i-1] <= '9'; afterDigit && (text[i] == 'e' || text[i] == 'E') {
			work += floatTextWork
		}
	}
	return work
}

// patternWork estimates the work of compiling the first argument as a regular expression and searching the second once.
func patternWork(args []reflect.Value) float64 {
	compile, perByte := patternCosts(args[0].String())
	return compile + perByte*length(args[1])
}

// allMatchesWork is like patternWork for the functions that search again after each match. Each search
// can read all the rest of the text, as a*b|a does in a run of the letter a.
func allMatchesWork(args []reflect.Value) float64 {
	source, text := args[0].String(), args[1].String()
	compile, perByte := patternCosts(source)
	search := perByte * float64(len(text)+1)
	work := 2*compile + search // The pattern is compiled once here, and once by the call.
	if work > maxWork {
		return work
	}
	pattern, err := regexp.Compile(source)
	if err != nil {
		return work // The call reports the error.
	}
	// Count the matches, but stop at the first one that could take the searches past maxWork.
	tooMany := int(maxWork/search) + 1
	matches := pattern.FindAllStringIndex(text, tooMany)
	if len(matches) == tooMany {
		return math.Inf(1)
	}
	for _, match := range matches { // match[1] is where the match ends, and so where the next search starts.
		work += stepWork + perByte*float64(len(text)-match[1])
	}
	if replacement := args[2]; replacement.Kind() == reflect.String { // In regexFindAll and the like, args[2] is a count instead.
		work += length(replacement) * float64(len(text)+1) // A replacement such as $0$0$0 repeats each match many times.
	}
	return work
}

// patternCosts returns the work of compiling a regular expression, and of searching one byte with it.
func patternCosts(source string) (compile, perByte float64) {
	compile = classWork(source) + float64(len(source))*stepWork // classWork is the cost of character classes, such as \pL.
	// Parsing the pattern to find its size would itself be too much work.
	if compile > maxWork {
		return compile, 1
	}
	size := float64(patternSize(source))          // This counts the compiled instructions, and a fixed patternOverhead.
	groups := float64(strings.Count(source, "(")) // Each step of a search can copy the positions of all groups.
	// A search may run every instruction of the pattern for each byte of the text.
	return compile + size*valueWork, max(1, size-patternOverhead) * (1 + groups/valueWork)
}

var (
	formatVerb  = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]?`) // such as %-8.3f
	formatWidth = regexp.MustCompile(`\d+|\*`)                 // a width or precision within a verb
)

// formatWork estimates the work of printf in the worst case, where each verb prints and pads every argument.
func formatWork(args []reflect.Value) float64 {
	const maxWidth = 1e6 // the greatest width that package fmt accepts
	format, valuesSize := args[0].String(), weigh(args[1])
	work := float64(len(format))*4 + float64(strings.Count(format, "%"))*stepWork
	if work > maxWork {
		return work
	}
	for _, verb := range formatVerb.FindAllString(format, -1) {
		work += valuesSize
		for _, digits := range formatWidth.FindAllString(verb, -1) {
			width, err := strconv.ParseFloat(digits, 64)
			if err != nil { // For example, the width is *, and so comes from an argument.
				width = maxWidth
			}
			work += width * valuesSize / valueWork
		}
	}
	return work
}

// length returns the length of a string or list. For an integer it returns the magnitude, since that is a count, as in repeat 1000.
func length(v reflect.Value) float64 {
	switch v.Kind() {
	case reflect.Int:
		return math.Abs(float64(v.Int()))
	case reflect.String, reflect.Slice:
		return float64(v.Len())
	case reflect.Interface:
		return length(v.Elem())
	default:
		return 0
	}
}

// operands returns the arguments of a function of numbers, with the variadic ones spread out.
func operands(args []reflect.Value) (all []reflect.Value) {
	for _, arg := range args {
		if arg.Kind() != reflect.Slice {
			all = append(all, arg)
			continue
		}
		for _, operand := range arg.Seq2() {
			all = append(all, operand)
		}
	}
	return all
}
