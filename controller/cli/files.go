package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// files is the value of --filename and --recursive.
type files struct {
	names     []string
	recursive bool
	// isImport is set by the import command. Reading then takes .conf files from directories too, and warns of each file that
	// it skips or finds empty.
	isImport bool
}

func addFileFlags(cmd *cobra.Command, usage string) *files {
	f := &files{}
	cmd.Flags().StringArrayVarP(&f.names, "filename", "f", nil, usage+": a file, a directory, or - for standard input; repeat for more")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "Read directories below those given, too")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // It fails only for an undefined flag.
	return f
}

// read returns the documents of every file that could be parsed, and the joined errors of the other files.
func (a *app) read(f *files) ([]*yamlfile.Document, error) {
	r := fileReader{app: a, files: f}
	for _, name := range f.names {
		r.addArgument(name)
	}
	return r.documents, errors.Join(r.errs...)
}

// A fileReader collects the documents and the errors of several files.
type fileReader struct {
	app   *app
	files *files

	documents []*yamlfile.Document
	errs      []error
}

// addArgument reads one value of --filename: a file, a directory, or - for standard input.
func (r *fileReader) addArgument(name string) {
	if name == "-" {
		r.addFile("<stdin>", r.readStdin)
		return
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		r.errs = append(r.errs, err)
	case info.IsDir():
		r.addDirectory(name)
	default:
		r.addFile(name, readStream)
	}
}

func (r *fileReader) addDirectory(dir string) {
	paths, skipped, err := r.files.manifestsIn(dir)
	if err != nil {
		r.errs = append(r.errs, err)
	}
	for _, path := range paths {
		r.addFile(path, yamlfile.NewBudget(yamlfile.ManyValues).ReadFile) // The budget limits the size of each file.
	}
	if len(skipped) > 0 && r.files.isImport {
		r.app.warn("these are skipped, unless -f names them or, for a directory, -R is given: %s", strings.Join(skipped, ", "))
	}
}

func (r *fileReader) addFile(name string, parse func(name string) ([]*yamlfile.Document, error)) {
	documents, err := parse(name)
	r.documents = append(r.documents, documents...)
	if err != nil && !errors.Is(err, yamlfile.ErrEmpty) {
		r.errs = append(r.errs, err)
	} else if len(documents) == 0 && r.files.isImport {
		r.app.warn("%s is skipped: it is empty, or has only comments", name)
	}
}

func (r *fileReader) readStdin(name string) ([]*yamlfile.Document, error) {
	return yamlfile.Read(name, r.app.stdin)
}

// readStream reads a file that may also be a pipe, as with the shell's <(command).
func readStream(name string) ([]*yamlfile.Document, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return yamlfile.Read(name, file)
}

// manifestsIn returns the files to read in a directory, and the entries that it skips. Hidden entries are in neither list.
func (f *files) manifestsIn(dir string) (paths, skipped []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case path == ".": // This is dir itself, which the next case would mistake for a hidden entry.
		case entry.Name()[0] == '.':
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			if !f.recursive {
				skipped = append(skipped, filepath.Join(dir, path)+"/")
				return fs.SkipDir
			}
		case yamlfile.IsManifestName(entry.Name()) || (f.isImport && filepath.Ext(path) == ".conf"):
			paths = append(paths, filepath.Join(dir, path))
		default:
			skipped = append(skipped, filepath.Join(dir, path))
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no .yaml, .yml or .json file", dir)
	}
	return paths, skipped, err
}
