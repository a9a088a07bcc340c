package feature

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Other programs on the host can add features and labels by leaving "feature files", with lines of name=value, in a directory. These make
// up the source called local. This file reads the directory, and keeps a file's last text while the file is unreadable or being rewritten,
// so that its labels do not flap. featurefile.go parses the text.

// FilesDir is where other programs leave feature files on the host.
const FilesDir = "/etc/kubernetes/node-feature-discovery/features.d"

const (
	localSource = "local"

	maxFileSize = 64 << 10
	// maxFilesSize bounds all feature files together, so that the NodeFeature can still be stored.
	maxFilesSize = 256 << 10
	// rewriteGrace is how long a file that has been emptied keeps its lines. With `command > file`, the shell empties the file before the
	// command starts.
	rewriteGrace = 3 * time.Second
)

// localReaders lists the source's two features, each with the change after which it is read again. They only pass on what the last
// [featureFiles.refresh] has found.
func localReaders() []featureReader {
	return []featureReader{
		{"local.feature", host.ChangeFiles, func(r *reading) Feature { return Feature{Attributes: r.scanner.files.features} }},
		{"local.label", host.ChangeFiles, func(r *reading) Feature { return Feature{Attributes: r.scanner.files.labels} }},
	}
}

// featureFiles is the content of [FilesDir].
type featureFiles struct {
	// texts maps each file's name to what the file held when it could last be read. It is nil before the first refresh.
	texts map[string]string
	// emptied says when each file was first seen empty, for the files whose rewriteGrace has not ended.
	emptied map[string]time.Time

	// features and labels are what all the texts say. A file with a later name overrides an earlier one.
	features, labels map[string]string
	// failures says what is wrong with a file or the directory, by path.
	failures map[string]string
	// expiry is when the next line expires or the next rewriteGrace ends, or the zero time.
	expiry time.Time
}

// refresh reads the files again, and reports whether their texts have changed.
func (f *featureFiles) refresh(inventory *host.Inventory) (changed bool) {
	previous := *f
	now := time.Now()
	*f = featureFiles{
		texts: map[string]string{}, emptied: map[string]time.Time{},
		features: map[string]string{}, labels: map[string]string{}, failures: map[string]string{},
	}
	f.read(inventory, &previous, now)
	for _, name := range slices.Sorted(maps.Keys(f.texts)) {
		file := parseFile(f.texts[name], now)
		maps.Copy(f.features, file.features)
		maps.Copy(f.labels, file.labels)
		f.expiry = earliest(f.expiry, file.expiry)
		// Report the file's bad lines, unless a failure to read the file is reported already.
		if path := FilesDir + "/" + name; f.failures[path] == "" && len(file.faults) > 0 {
			f.failures[path] = summary(file.faults)
		}
	}
	return !maps.Equal(f.texts, previous.texts)
}

// read fills in the texts. A file that cannot be read, or that has just been emptied, keeps its previous text.
func (f *featureFiles) read(inventory *host.Inventory, previous *featureFiles, now time.Time) {
	// TimedRead gives up on a read that hangs. Its two strings name the item in errors, and it returns any failure that r has recorded.
	names, err := host.TimedRead(inventory, "the directory", FilesDir, func(r host.Reader) []string {
		dir, err := r.Root.Resolve(FilesDir)
		r.Fail(err)
		names, _ := r.List(dir)
		return names
	})
	if err != nil {
		f.failures[FilesDir] = err.Error()
		maps.Copy(f.texts, previous.texts)
	}
	room := maxFilesSize
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		path := FilesDir + "/" + name
		text, err := readFeatureFile(inventory, path)
		switch {
		case host.IsAbsent(err), errors.Is(err, host.ErrIrregular): // It has gone, or is not a regular file.
			continue
		case err != nil:
			text = previous.texts[name]
			f.failures[path] = err.Error()
		case text == "" && previous.texts[name] != "": // The file has been emptied.
			if waiting := f.awaitRewrite(name, previous, now); waiting {
				text = previous.texts[name]
			}
		}
		if len(text) > room {
			f.failures[path] = fmt.Sprintf("left out: with it, the feature files exceed %d bytes", maxFilesSize)
		} else if text != "" {
			f.texts[name] = text
			room -= len(text)
		}
	}
}

// awaitRewrite reports whether an emptied file is still within its rewriteGrace. If so, it records when the grace began and will end.
func (f *featureFiles) awaitRewrite(name string, previous *featureFiles, now time.Time) (waiting bool) {
	since := earliest(previous.emptied[name], now) // This is now, unless the file was empty before.
	end := since.Add(rewriteGrace)
	if !now.Before(end) {
		return false
	}
	f.emptied[name] = since
	f.expiry = earliest(f.expiry, end)
	return true
}

// readFeatureFile returns a file's plain text, or [fs.ErrNotExist] if it has gone.
func readFeatureFile(inventory *host.Inventory, path string) (string, error) {
	content, err := host.TimedRead(inventory, "the feature file", path, func(r host.Reader) *string {
		if content, found := r.File(maxFileSize, path); found {
			return &content
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	if content == nil {
		return "", fs.ErrNotExist
	}
	return plainText(*content), nil
}

// earliest returns the earlier of two times. The zero time means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// summary joins the first faults, and counts the rest.
func summary(faults []string) string {
	const shown = 3
	if len(faults) <= shown {
		return strings.Join(faults, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(faults[:shown], "; "), len(faults)-shown)
}
