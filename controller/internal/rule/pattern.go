package rule

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// A short regular expression can be expensive: a{1000} compiles to a thousand copies of a. This file measures a pattern before it is
// compiled, so that one NodeFeatureRule cannot use up the controller's memory or time.

const (
	// maxPatternText bounds the length of one regular expression. Parsing alone can cost a thousand times that length.
	maxPatternText = 32 << 10
	// maxParts bounds the total [patternSize] of one object's regular expressions. Each unit, or "part", takes about 50 bytes.
	maxParts = 200_000
	// patternOverhead is the fixed amount that every regular expression adds to its [patternSize].
	patternOverhead = 16
	// classWorkPerPart converts [classWork], the work of parsing character classes, into units of [patternSize].
	classWorkPerPart = 256
)

// patternBudget sums the sizes of the regular expressions that have been seen so far in one NodeFeatureRule.
type patternBudget struct{ used int }

// charge adds an expression's patterns to the budget, and returns an error if they exceed it.
func (b *patternBudget) charge(m *nfd.MatchExpression) error {
	if m.Op != nfd.MatchInRegexp {
		return nil
	}
	for _, source := range m.Value {
		if len(source) > maxPatternText {
			return fmt.Errorf("a regular expression has %d bytes, and the limit is %d", len(source), maxPatternText)
		}
		// The min keeps the conversion to int from overflowing.
		b.used += int(min(classWork(source)/classWorkPerPart, maxParts+1))
		if b.used <= maxParts { // patternSize parses the source, so call it only if the budget covers that work.
			b.used += patternSize(source)
		}
		if b.used > maxParts {
			return fmt.Errorf("with their repeats written out, the object's regular expressions have more than %d parts", maxParts)
		}
	}
	return nil
}

var (
	foldingFlag = regexp.MustCompile(`\(\?[a-zA-Z]*i`)        // as in (?i), which ignores case
	wideRange   = regexp.MustCompile(`-(\\x\{|[^\x00-\x7f])`) // the end of a range beyond ASCII, as in [a-\x{ffff}]
)

// classWork bounds the work of parsing a regular expression's character classes, which their parsed size does not show. The parser
// copies a table for each Unicode class, and to ignore case it visits each character of a range.
func classWork(source string) float64 {
	if len(source) > maxPatternText { // charge refuses such a pattern earlier, but patterns in a rule's templates are measured here too.
		return maxWork // This is all the work that a rule's templates may do, so the pattern is refused.
	}
	const tableWork, wideRangeWork = 16 << 10, 512 << 10
	work := tableWork * float64(strings.Count(source, `\p`)+strings.Count(source, `\P`))
	if foldingFlag.MatchString(source) {
		work += wideRangeWork * float64(len(wideRange.FindAllStringIndex(source, -1)))
	}
	return work
}

// patternSize is about how many instructions a regular expression compiles to: a{1000} has a thousand.
func patternSize(source string) int {
	if len(source) > maxPatternText {
		return maxWork // As in classWork, this gets the pattern refused.
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return patternOverhead // The syntax error is reported when the pattern is compiled.
	}
	return patternOverhead + expandedSize(parsed)
}

// expandedSize counts the nodes and characters of a parsed regular expression, with its repeats written out.
func expandedSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return min(size, maxWork/16) // The cap exceeds every limit, yet a repeat of 1,000 times the cap still fits in 32 bits.
}
