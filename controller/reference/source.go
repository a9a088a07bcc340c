package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// source holds the text and the comments of the Go files from which the pages are written.
type source struct {
	files []file
	// comments maps a type or a field, such as api/policy.USB or api/policy.USB.Vendors, to its comment.
	comments map[string]string
	// choices maps a type to a line of Markdown for each of its constants, which are the values that a field of the type may have.
	choices map[string][]string
}

type file struct{ path, text, packageComment string }

func readSource(dirs ...string) (*source, error) {
	s := &source{comments: map[string]string{}, choices: map[string][]string{}}
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := os.ReadFile(name)
			if err != nil {
				return err
			}
			return s.add(name, string(text))
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// add parses a Go file, and records the comments of its package, types, fields and constants.
func (s *source) add(name, text string) error {
	parsed, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments)
	if err != nil {
		return err
	}
	s.files = append(s.files, file{name, text, parsed.Doc.Text()})
	prefix := path.Dir(name) + "."
	for _, declaration := range parsed.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range group.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				s.addType(prefix+spec.Name.Name, group.Doc.Text(), spec.Type)
			case *ast.ValueSpec:
				s.addChoice(prefix, spec)
			}
		}
	}
	return nil
}

func (s *source) addType(name, comment string, definition ast.Expr) {
	s.comments[name] = comment
	if structure, ok := definition.(*ast.StructType); ok {
		for _, field := range structure.Fields.List {
			for _, fieldName := range field.Names {
				s.comments[name+"."+fieldName.Name] = field.Doc.Text()
			}
		}
	}
}

// addChoice records a constant that has a named type and a literal value. It replaces the constant's name in the comment with the value, so
// "Fast skips the checks" above `Fast Mode = "fast"` becomes "`fast` skips the checks". prefix is the package's directory and a dot.
func (s *source) addChoice(prefix string, constant *ast.ValueSpec) {
	typeName, named := constant.Type.(*ast.Ident)
	if !named || len(constant.Values) != 1 {
		return
	}
	literal, ok := constant.Values[0].(*ast.BasicLit)
	if !ok {
		return
	}
	text := quoted(strings.Trim(literal.Value, `"`)) + strings.TrimPrefix(constant.Doc.Text(), constant.Names[0].Name)
	if constant.Comment != nil {
		text += ": " + constant.Comment.Text()
	}
	s.choices[prefix+typeName.Name] = append(s.choices[prefix+typeName.Name], markdown(text))
}

// limitsHeading starts the heading of each section that belongs on the page of limits, such as "Limits on features".
const limitsHeading = "Limits on "

// sections returns the parts of a file's package comment that have a heading, each without its "# ". It leaves out the text before the
// first heading, which is for programmers.
func (f file) sections() []string { return strings.Split(f.packageComment, "\n# ")[1:] }

// topics returns the headed sections of the package comments in dirs, except the sections about limits.
func (s *source) topics(dirs ...string) string {
	var page strings.Builder
	for _, f := range s.files {
		for _, section := range f.sections() {
			if slices.Contains(dirs, path.Dir(f.path)) && !strings.HasPrefix(section, limitsHeading) {
				page.WriteString("## " + markdown(section) + "\n\n")
			}
		}
	}
	return page.String()
}

// limits returns the sections about limits from the comments of all packages.
func (s *source) limits() string {
	var page strings.Builder
	page.WriteString("A refusal names the limit, and none can be configured. The field tables have the limits on single fields.\n\n")
	for _, f := range s.files {
		for _, section := range f.sections() {
			if strings.HasPrefix(section, limitsHeading) {
				page.WriteString("## " + markdown(section) + "\n\n")
			}
		}
	}
	return page.String()
}
