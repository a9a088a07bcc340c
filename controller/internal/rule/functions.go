package rule

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// This file lists the functions that a rule's templates may call: most of Sprig's, and some of text/template's own. So that no template
// can stall the controller, a [meter] counts the work of each call, and ends the template at a limit.

// classes lists every function that templates may call, grouped by how its work is counted. The meter charges each call for the size of
// its arguments and of its result. A function that can do more work than that also has an estimate, which is charged before the call. A
// function that is not listed is not available.
var classes = []struct {
	estimate estimate
	names    string
}{
	// These need no estimate: their work is linear in the size of their arguments and result, or at worst that of a sort.
	{nil, `hello fail duration durationRound print println cat toString toStrings squote plural
		abbrev abbrevboth trunc substr trim trimPrefix trimSuffix hasPrefix hasSuffix wrap regexQuoteMeta
		upper lower title untitle nospace initials swapcase snakecase camelcase kebabcase
		sha1sum sha256sum sha512sum adler32sum b64enc b64dec b32enc b32dec decryptAES
		atoi int int64 toDecimal add add1 sub div mod mul biggest max min
		default empty coalesce all any ternary typeOf typeIs typeIsLike kindOf kindIs deepEqual
		base dir clean ext isAbs osBase osDir osClean osExt osIsAbs urlParse urlJoin
		dict get set unset hasKey keys values pick omit dig
		list tuple concat sortAlpha append mustAppend push mustPush prepend mustPrepend
		first mustFirst last mustLast rest mustRest initial mustInitial reverse mustReverse
		compact mustCompact slice mustSlice chunk mustChunk`},

	// These are linear too, but slow, or their result is several times the size of their arguments.
	{times(6), `quote html js urlquery toJson mustToJson toRawJson mustToRawJson toPrettyJson mustToPrettyJson`},
	{times(8), `deepCopy mustDeepCopy merge mustMerge mergeOverwrite mustMergeOverwrite`},
	{times(64), `semver semverCompare`},
	{floatWork, `float64 maxf minf ceil floor round`},
	{jsonWork, `fromJson mustFromJson`},

	// The work of these can grow faster than the size of their arguments.
	{sequenceWork, `until untilStep seq`},
	{productWork, `repeat indent nindent replace wrapWith trimAll trimall`},
	{pairWork, `contains has mustHas without mustWithout pluck join`},
	{uniqWork, `uniq mustUniq`},
	{splitWork, `split splitList splitn`},
	{decimalWork, `addf add1f subf mulf divf`},
	{formatWork, `printf`},
	{patternWork, `regexMatch mustRegexMatch regexFind mustRegexFind`},
	{allMatchesWork, `regexFindAll mustRegexFindAll regexSplit mustRegexSplit
		regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral mustRegexReplaceAllLiteral`},
}

// function is a Go function that templates may call, with the estimate of its work, which may be nil.
type function struct {
	call     any
	estimate estimate
}

// library returns the functions of [classes] by name.
var library = sync.OnceValue(func() map[string]function {
	all := sprig.TxtFuncMap()
	// Sprig's keys and values return Go's random map order. A rule must give the same result each time, so these versions sort.
	all["keys"] = func(dicts ...map[string]any) []string {
		keys := []string{}
		for _, dict := range dicts {
			keys = append(keys, sortedKeys(dict)...)
		}
		return keys
	}
	all["values"] = func(dict map[string]any) []any {
		values := []any{}
		for _, key := range sortedKeys(dict) {
			values = append(values, dict[key])
		}
		return values
	}
	for _, name := range []string{"merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"} {
		all[name] = mergingCopies(reflect.ValueOf(all[name]))
	}
	// The meter cannot wrap text/template's built-in functions. So list those that make strings here, under the same names.
	all["print"], all["printf"], all["println"] = fmt.Sprint, printf, fmt.Sprintln
	all["html"], all["js"], all["urlquery"] = template.HTMLEscaper, template.JSEscaper, template.URLQueryEscaper

	functions := map[string]function{}
	for _, class := range classes {
		for name := range strings.FieldsSeq(class.names) {
			functions[name] = function{all[name], class.estimate}
		}
	}
	return functions
})

// printf refuses %p, since an address differs from one run to the next.
func printf(format string, args ...any) (string, error) {
	for _, verb := range formatVerb.FindAllString(format, -1) {
		if strings.HasSuffix(verb, "p") {
			return "", errors.New("the verb %p is not available")
		}
	}
	return fmt.Sprintf(format, args...), nil
}

// mergingCopies returns a version of one of Sprig's merge functions that merges copies of its sources. If a source contained
// the destination, the merge would make a cycle and follow it until the stack overflowed, which ends the program.
func mergingCopies(merge reflect.Value) any {
	return reflect.MakeFunc(merge.Type(), func(args []reflect.Value) []reflect.Value {
		// A merge function is variadic: args[0] is the destination, and args[1] the slice of sources.
		copies := []reflect.Value{args[0]}
		for _, source := range args[1].Seq2() {
			copies = append(copies, reflect.ValueOf(copyDict(source.Interface().(map[string]any))))
		}
		return merge.Call(copies)
	}).Interface()
}

// copyDict copies a dictionary and the dictionaries that are its values.
func copyDict(dict map[string]any) map[string]any {
	dict = maps.Clone(dict)
	for key, value := range dict {
		if inner, ok := value.(map[string]any); ok {
			dict[key] = copyDict(inner)
		}
	}
	return dict
}

// functions returns the library functions whose names occur in a template's text, each wrapped by the meter.
func (m *meter) functions(text string) template.FuncMap {
	functions := template.FuncMap{}
	for name, f := range library() {
		if strings.Contains(text, name) {
			functions[name] = m.wrap(f.call, f.estimate)
		}
	}
	return functions
}
