package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// The tests that run the programs see only the names that their fixtures bring out. These two find the rest in the source.

func TestLabelAndAnnotationNamesInTheSource(t *testing.T) {
	release, working := trees(t)
	key := regexp.MustCompile(`^([a-z.]*(?:nodefit\.io|node\.kubernetes\.io)/[\w.-]*)$`)
	shipped := []string{"api", "controller", "internal", "plugin"}
	names, manual := literals(t, release, key, shipped...), release.manual(t)
	for name := range names {
		if !strings.Contains(manual, name) {
			delete(names, name)
		}
	}
	compareOffers(names, literals(t, working, key, shipped...)).report(t)
}

func TestJSONFieldNamesInTheSource(t *testing.T) {
	release, working := trees(t)
	tag := regexp.MustCompile(`(json:"\w+)`)
	// The CLI's other packages decode what other tools have written.
	printers := []string{"controller/cli/*.go", "plugin/internal/scan"}
	for _, name := range []string{"autoscale", "doctor", "explain", "forecast", "propose", "validate"} {
		printers = append(printers, "controller/cli/internal/"+name)
	}
	compareOffers(literals(t, release, tag, printers...), literals(t, working, tag, "controller/cli", "plugin/internal/scan")).report(t)
}

// literals returns what a pattern's group matches in the string literals in or below the paths that match some globs, leaving out tests.
func literals(t *testing.T, tr tree, pattern *regexp.Regexp, globs ...string) offer {
	t.Helper()
	found := offer{}
	visit := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value) // The parser has accepted it.
				if match := pattern.FindStringSubmatch(text); match != nil {
					found[match[1]] = ""
				}
			}
		}
		return nil
	}
	for _, glob := range globs {
		for _, path := range tr.glob(t, glob) {
			testenv.Require(t, filepath.WalkDir(path, visit))
		}
	}
	return found
}
