package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// An import reads the files of an old tool, such as generic-device-plugin, and translates them into nodefit's objects.
// This file has what all imports share: their results, and the notes that tell the user what did not translate exactly.

// Note is a difference between the old tool's behaviour and that of the translation.
type Note struct {
	*yamlfile.Error // It has the file, the line and the text. A note does not fail the import.
	// Lost says that something was left out or needs an edit, rather than only working differently.
	Lost bool
}

// Manifest is an object to apply, with none of the fields that a server fills in.
type Manifest[Spec any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

// Metadata names a [Manifest].
type Metadata struct {
	Name string `json:"name"`
}

// A location is a field in one of the user's YAML documents, such as devices[0].name. It gives a note its file and line.
type location struct {
	*yamlfile.Document
	field string
}

// in returns the location of a part of the field: at.in(".groups[%d]", 2) leads from devices[0] to devices[0].groups[2].
func (l location) in(format string, args ...any) location {
	return location{l.Document, strings.TrimPrefix(l.field+fmt.Sprintf(format, args...), ".")}
}

// isSet reports whether the document has the field.
func (l location) isSet() bool { return l.Has(l.field) }

func (l location) errorf(format string, args ...any) *yamlfile.Error {
	// Refuse only makes an error that points at the field's line, and records nothing.
	return l.Refuse(l.field, fmt.Sprintf(format, args...))
}

// An importer holds the inputs of one import, and collects its notes and errors. Each tool's import embeds one.
type importer struct {
	inputs inputs
	notes  []Note
	errs   []error
}

// noteDifference records something that works differently after the import.
func (r *importer) noteDifference(at location, format string, args ...any) {
	r.note(Note{Error: at.errorf(format, args...)})
}

// noteLoss records something that is left out, or needs an edit.
func (r *importer) noteLoss(at location, format string, args ...any) {
	r.note(Note{Error: at.errorf(format, args...), Lost: true})
}

// note records a note, unless it is a duplicate. Duplicates arise when several DaemonSets share a config file.
func (r *importer) note(n Note) {
	if !slices.ContainsFunc(r.notes, func(old Note) bool { return *old.Error == *n.Error }) {
		r.notes = append(r.notes, n)
	}
}

// refuse records a fault in the input, which fails the import.
func (r *importer) refuse(at location, format string, args ...any) {
	r.fail(at.errorf(format, args...))
}

// fail records err, unless it is nil or a duplicate.
func (r *importer) fail(err error) {
	// Drop duplicates: each of a tool's programs reads the same objects, and finds the same faults.
	if err != nil && !slices.ContainsFunc(r.errs, func(old error) bool { return old.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
}

func (r *importer) hasFailed() bool { return len(r.errs) > 0 }

func (r *importer) err() error { return errors.Join(r.errs...) }

// decode decodes a document as the old tools do, ignoring unknown fields. It adds a note for each unknown field.
func (r *importer) decode(document *yamlfile.Document, into any) error {
	unknown, err := document.DecodeForeign(into)
	for _, field := range unknown {
		field.Reason = "is ignored: " + field.Reason
		r.note(Note{Error: field})
	}
	return err
}
