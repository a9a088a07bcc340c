package rule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/internal/suggest"
)

// expression is a compiled MatchExpression, such as {op: Gt, value: ["5"]}. It tests one element of a feature: either a flag, which is
// only a name, or an attribute, which also has a value.
type expression struct {
	op     nfd.MatchOp
	values []string
	// test is nil for the operators that only check whether an element exists.
	test valueTest
}

// A valueTest reports whether an element's value passes. It returns an error if the value is not the integer or version that it needs.
type valueTest func(value string) (bool, error)

// onFlag evaluates e for an element that has no value.
func (e expression) onFlag(exists bool) bool {
	switch e.op {
	case nfd.MatchAny:
		return true
	case nfd.MatchExists:
		return exists
	case nfd.MatchDoesNotExist:
		return !exists
	default:
		return false
	}
}

// onValue evaluates e for an element with a value. Unlike in a label selector, NotIn is false for a missing element.
func (e expression) onValue(value string, exists bool) (bool, error) {
	if e.test == nil || !exists {
		return e.onFlag(exists), nil
	}
	return e.test(value)
}

// compileExpression checks and compiles m. patterns limits the total size of the regular expressions in one NodeFeatureRule.
func compileExpression(m *nfd.MatchExpression, patterns *patternBudget) (expression, error) {
	if m == nil {
		return expression{}, errors.New("has no operator")
	}
	if err := checkArity(m); err != nil {
		return expression{}, err
	}
	if err := patterns.charge(m); err != nil {
		return expression{}, err
	}
	test, err := compileTest(m)
	return expression{m.Op, m.Value, test}, err
}

func checkArity(m *nfd.MatchExpression) error {
	n := len(m.Value)
	var ok bool
	var want string
	switch m.Op {
	case nfd.MatchAny, nfd.MatchExists, nfd.MatchDoesNotExist, nfd.MatchIsTrue, nfd.MatchIsFalse:
		ok, want = n == 0, "no values"
	case nfd.MatchIn, nfd.MatchNotIn, nfd.MatchInRegexp:
		ok, want = n > 0, "at least one value"
	case nfd.MatchGt, nfd.MatchGe, nfd.MatchLt, nfd.MatchLe:
		ok, want = n == 1, "one value"
	case nfd.MatchGtLt, nfd.MatchGeLe:
		ok, want = n == 2, "two values"
	default:
		operators := strings.Fields("In NotIn InRegexp Exists DoesNotExist Gt Ge Lt Le GtLt GeLe IsTrue IsFalse")
		return fmt.Errorf("%q is not an operator%s", m.Op, suggest.DidYouMean(string(m.Op), operators))
	}
	if !ok {
		return fmt.Errorf("operator %q takes %s, and has %d", m.Op, want, n)
	}
	return nil
}

func compileTest(m *nfd.MatchExpression) (valueTest, error) {
	switch m.Op {
	case nfd.MatchAny, nfd.MatchExists, nfd.MatchDoesNotExist:
		return nil, nil
	case nfd.MatchIsTrue:
		return among([]string{"true"}, true), nil
	case nfd.MatchIsFalse:
		return among([]string{"false"}, true), nil
	case nfd.MatchIn, nfd.MatchNotIn:
		return among(m.Value, m.Op == nfd.MatchIn), nil
	case nfd.MatchInRegexp:
		return anyPattern(m.Value)
	default:
		return compileOrdering(m)
	}
}

// among returns a test that a value is one of values or, if want is false, that it is none of them.
func among(values []string, want bool) valueTest {
	return func(value string) (bool, error) { return slices.Contains(values, value) == want, nil }
}

func anyPattern(sources []string) (valueTest, error) {
	patterns := make([]*regexp.Regexp, len(sources))
	for i, source := range sources {
		pattern, err := regexp.Compile(source)
		if err != nil {
			return nil, err
		}
		patterns[i] = pattern
	}
	return func(value string) (bool, error) {
		return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(value) }), nil
	}, nil
}

// compileOrdering returns the test for an operator such as Gt. It compares integers, unless the expression has type: version.
func compileOrdering(m *nfd.MatchExpression) (valueTest, error) {
	switch m.Type {
	case nfd.TypeVersion:
		test, _, err := ordering(m, parseVersion, (*semver.Version).Compare)
		return test, err
	case nfd.TypeEmpty:
		test, bounds, err := ordering(m, parseInteger, cmp.Compare[int64])
		// NFD checks the order of the bounds for integers only, not for versions.
		if len(bounds) == 2 && bounds[0] >= bounds[1] {
			return nil, fmt.Errorf("the first value of %s must be less than the second", m.Op)
		}
		return test, err
	default:
		return nil, fmt.Errorf("type %q is unknown: leave it out for integers, or use %q", m.Type, nfd.TypeVersion)
	}
}

// ordering returns the test for an operator such as Gt or GeLe, and the bounds that it compares with.
func ordering[T any](m *nfd.MatchExpression, parse func(string) (T, error), compare func(a, b T) int) (valueTest, []T, error) {
	bounds := make([]T, len(m.Value))
	for i, text := range m.Value {
		bound, err := parse(text)
		if err != nil {
			return nil, nil, err
		}
		bounds[i] = bound
	}
	op := m.Op
	return func(text string) (bool, error) {
		value, err := parse(text)
		if err != nil {
			return false, err
		}
		// Each is negative, zero or positive as the value is below, at or above that bound. With one bound, the two are the same.
		toLower, toUpper := compare(value, bounds[0]), compare(value, bounds[len(bounds)-1])
		switch op {
		case nfd.MatchGt:
			return toLower > 0, nil
		case nfd.MatchGe:
			return toLower >= 0, nil
		case nfd.MatchLt:
			return toLower < 0, nil
		case nfd.MatchLe:
			return toLower <= 0, nil
		case nfd.MatchGtLt:
			return toLower > 0 && toUpper < 0, nil
		default: // GeLe
			return toLower >= 0 && toUpper <= 0, nil
		}
	}, bounds, nil
}

func parseInteger(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not an integer", text)
	}
	return n, nil
}

// parseVersion drops the pre-release part, where kernels carry their flavour: 6.8.0-45-generic is read as 6.8.0.
func parseVersion(text string) (*semver.Version, error) {
	v, err := semver.NewVersion(text)
	if err != nil {
		return nil, fmt.Errorf("%.64q is not a version", text)
	}
	return semver.New(v.Major(), v.Minor(), v.Patch(), "", ""), nil
}
