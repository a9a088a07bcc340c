package rule

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// An estimate bounds the work of a call of a template function, before the call is made. The variadic arguments
// are one slice. An estimate does no more work itself than it returns, and never much more than maxWork.
type estimate func(args []reflect.Value) float64

// floatTextWork is the most that it takes to convert between a float64 and decimal text.
const floatTextWork = 1 << 10

// times charges a multiple of the arguments' size.
func times(factor float64) estimate {
	return func(args []reflect.Value) float64 { return factor * weigh(args...) }
}

// length is a number's magnitude, or the length of a string or list.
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

// productWork multiplies the lengths of the two longest arguments.
func productWork(args []reflect.Value) float64 {
	first, second := 1.0, 1.0
	for _, arg := range args {
		n := length(arg)
		if n > first {
			first, second = n, first
		} else if n > second {
			second = n
		}
	}
	return first * second
}

// pairWork estimates the work of comparing each part of the first argument with each part of the second.
func pairWork(args []reflect.Value) float64 { return weigh(args[0]) * weigh(args[1]) / valueWork }

// uniqWork estimates the work of comparing each item of a list with each other one.
func uniqWork(args []reflect.Value) float64 { return weigh(args[0]) * length(args[0]) / 8 }

// splitWork estimates the work of finding the first argument in the last, and of storing the pieces.
func splitWork(args []reflect.Value) float64 {
	separator, text := args[0], args[len(args)-1]
	search := length(separator) * length(text) / valueWork
	if search > maxWork {
		return search
	}
	return search + stepWork*float64(strings.Count(text.String(), separator.String()))
}

// sequenceWork estimates the work of generating a sequence of numbers, assuming a step of one.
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

// decimalWork estimates the work of exact arithmetic, whose result can have as many bits as all the operands together.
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

// jsonWork estimates the work of decoding JSON, in which every other byte can start a value, and any number can be slow to parse.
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
	work := 2*compile + search
	if work > maxWork {
		return work
	}
	pattern, err := regexp.Compile(source)
	if err != nil {
		return work // The call reports the error.
	}
	affordable := int(maxWork/search) + 1
	matches := pattern.FindAllStringIndex(text, affordable)
	if len(matches) == affordable {
		return math.Inf(1)
	}
	for _, match := range matches {
		work += stepWork + perByte*float64(len(text)-match[1])
	}
	if replacement := args[2]; replacement.Kind() == reflect.String {
		work += length(replacement) * float64(len(text)+1) // It can repeat each match many times.
	}
	return work
}

// patternCosts returns the work of compiling a regular expression, and of searching one byte with it.
func patternCosts(source string) (compile, perByte float64) {
	compile = classWork(source) + float64(len(source))*stepWork
	if compile > maxWork {
		return compile, 1
	}
	size := float64(patternSize(source))
	groups := float64(strings.Count(source, "(")) // Each step of a search can copy the positions of all groups.
	return compile + size*valueWork, max(1, size-patternOverhead) * (1 + groups/valueWork)
}

var (
	formatVerb  = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]?`)
	formatWidth = regexp.MustCompile(`\d+|\*`)
)

// formatWork estimates the work of printf in the worst case, where each verb prints and pads every argument.
func formatWork(args []reflect.Value) float64 {
	const maxWidth = 1e6 // of package fmt
	format, values := args[0].String(), weigh(args[1])
	work := float64(len(format))*4 + float64(strings.Count(format, "%"))*stepWork
	if work > maxWork {
		return work
	}
	for _, verb := range formatVerb.FindAllString(format, -1) {
		work += values
		for _, digits := range formatWidth.FindAllString(verb, -1) {
			width, err := strconv.ParseFloat(digits, 64)
			if err != nil {
				width = maxWidth
			}
			work += width * values / valueWork
		}
	}
	return work
}
