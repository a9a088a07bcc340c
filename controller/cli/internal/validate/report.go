package validate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Severity says whether a finding is certain to be a fault.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is something wrong, or doubtful, at one place.
type Finding struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	Field    string   `json:"field,omitempty"`
	Message  string   `json:"message"`
}

func (f Finding) String() string {
	located := yamlfile.Error{File: f.File, Line: f.Line, Field: f.Field, Reason: f.Message}
	return string(f.Severity) + ": " + located.Error()
}

// Report collects findings. The zero Report has none.
type Report struct {
	// Checked and Skipped count documents.
	Checked  int       `json:"checked"`
	Skipped  int       `json:"skipped"`
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
	// SkippedObjects are the documents that Skipped counts.
	SkippedObjects []SkippedObject `json:"skippedObjects,omitempty"`
	// Notes say what an object needs of the installation. They are not faults.
	Notes []string `json:"notes,omitempty"`
}

// SkippedObject is a document of a kind that is not checked.
type SkippedObject struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Name       string `json:"name,omitempty"`
}

func (s SkippedObject) String() string {
	what := strings.TrimSpace(fmt.Sprintf("%.320s %.64s %.253s", s.APIVersion, s.Kind, s.Name))
	return fmt.Sprintf("skipped: %s:%d: %s", s.File, s.Line, cmp.Or(what, "a document with no kind"))
}

func (r *Report) skip(document *yamlfile.Document) {
	r.Skipped++
	r.SkippedObjects = append(r.SkippedObjects, SkippedObject{
		File:       document.File(),
		Line:       document.Refuse("", "").Line, // An error for the whole document carries the document's line.
		APIVersion: document.Text("apiVersion"),
		Kind:       document.Text("kind"),
		Name:       document.Text("metadata", "name"),
	})
}

// Fail adds each of the errors that err joins.
func (r *Report) Fail(err error) {
	for _, fault := range yamlfile.Faults(err) {
		r.add(Error, fault)
	}
}

func (r *Report) add(severity Severity, at *yamlfile.Error) {
	if severity == Error {
		r.Errors++
	} else {
		r.Warnings++
	}
	r.Findings = append(r.Findings, Finding{severity, at.File, at.Line, at.Field, at.Reason})
}
