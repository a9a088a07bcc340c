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
	// isImport makes read take .conf files from directories too, and warn of each file that gives no document.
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
func (a *app) read(f *files) (all []*yamlfile.Document, err error) {
	var errs []error
	addFile := func(name string, parse func(string) ([]*yamlfile.Document, error)) {
		documents, err := parse(name)
		all = append(all, documents...)
		if err != nil && !errors.Is(err, yamlfile.ErrEmpty) {
			errs = append(errs, err)
		} else if len(documents) == 0 && f.isImport {
			a.warn("%s is skipped: it is empty, or has only comments", name)
		}
	}
	for _, name := range f.names {
		if name == "-" {
			addFile("<stdin>", func(name string) ([]*yamlfile.Document, error) { return yamlfile.Read(name, a.stdin) })
			continue
		}
		info, err := os.Stat(name)
		switch {
		case err != nil:
			errs = append(errs, err)
		case info.IsDir():
			paths, skipped, err := f.manifestsIn(name)
			errs = append(errs, err)
			for _, path := range paths {
				addFile(path, yamlfile.NewBudget(yamlfile.ManyValues).ReadFile)
			}
			if len(skipped) > 0 && f.isImport {
				a.warn("these are skipped, unless -f names them or, for a directory, -R is given: %s", strings.Join(skipped, ", "))
			}
		default:
			addFile(name, readStream)
		}
	}
	return all, errors.Join(errs...)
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
		case path == ".": // The directory itself is not hidden, despite its name here.
		case entry.Name()[0] == '.':
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			if !f.recursive {
				skipped = append(skipped, filepath.Join(dir, path)+"/")
				return fs.SkipDir
			}
		case yamlfile.IsManifestName(entry.Name()) || f.isImport && filepath.Ext(path) == ".conf":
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
