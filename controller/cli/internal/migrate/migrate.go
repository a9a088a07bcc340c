package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Note is a difference between the old tool's behaviour and that of the translation.
type Note struct {
	*yamlfile.Error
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

// A location is a field of a decoded document.
type location struct {
	*yamlfile.Document
	field string
}

// in returns the location of a part of the field, such as ".name" or "[2]".
func (p location) in(format string, args ...any) location {
	return location{p.Document, strings.TrimPrefix(p.field+fmt.Sprintf(format, args...), ".")}
}

func (p location) errorf(format string, args ...any) *yamlfile.Error {
	return p.Refuse(p.field, fmt.Sprintf(format, args...))
}

// A recorder collects the notes and errors of one import.
type recorder struct {
	inputs
	notes []Note
	errs  []error
}

// noteDifference records something that works differently after the import.
func (r *recorder) noteDifference(at location, format string, args ...any) {
	r.note(Note{Error: at.errorf(format, args...)})
}

// noteLoss records something that is left out, or needs an edit.
func (r *recorder) noteLoss(at location, format string, args ...any) {
	r.note(Note{Error: at.errorf(format, args...), Lost: true})
}

// note drops duplicates, which arise when several DaemonSets share a config file.
func (r *recorder) note(n Note) {
	if !slices.ContainsFunc(r.notes, func(old Note) bool { return *old.Error == *n.Error }) {
		r.notes = append(r.notes, n)
	}
}

// refuse records a fault in the input, which fails the import.
func (r *recorder) refuse(at location, format string, args ...any) {
	r.fail(at.errorf(format, args...))
}

// fail records err, unless it is nil or a duplicate.
func (r *recorder) fail(err error) {
	// Drop duplicates: each of a tool's programs reads the same objects, and finds the same faults.
	if err != nil && !slices.ContainsFunc(r.errs, func(old error) bool { return old.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
}

func (r *recorder) err() error { return errors.Join(r.errs...) }

// decode decodes a document as the old tools do, ignoring unknown fields. It adds a note for each unknown field.
func (r *recorder) decode(document *yamlfile.Document, into any) error {
	unknown, err := document.DecodeForeign(into)
	for _, field := range unknown {
		field.Reason = "is ignored: " + field.Reason
		r.note(Note{Error: field})
	}
	return err
}
