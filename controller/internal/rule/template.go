package rule

import (
	"fmt"
	"strings"
	"sync"
	"text/template"
)

const (
	maxTemplateSize = 64 << 10
	// maxTemplateKeys bounds the keys that a template yields for one node.
	maxTemplateKeys = 1000
)

// lineTemplate is a rule's labelsTemplate or varsTemplate: a Go template that yields lines of key=value. Its meter collects the output and
// counts the work of each run, and ends a run that exceeds a limit.
type lineTemplate struct {
	field, text string // field is "labelsTemplate" or "varsTemplate".

	mu       sync.Mutex // The template's functions are bound to meter, so only one run may be in progress.
	meter    meter
	template *template.Template
}

// compile parses the template, and rewrites the parse tree so that every step of a run is charged to the meter.
func (t *lineTemplate) compile() error {
	if len(t.text) > maxTemplateSize {
		return fmt.Errorf("has %d bytes, and the limit is %d", len(t.text), maxTemplateSize)
	}
	parsed, err := template.New(t.field).Option("missingkey=error").Funcs(t.meter.functions(t.text)).Parse(t.text)
	if err != nil {
		return err
	}
	// text/template finds a variable by searching all that are declared, so the work of a look-up grows with the number of ":=".
	const variablesPerWork = 4 // Searching this many declared variables counts as one unit of work.
	// The instrumenter puts calls of hooks into the parse tree. The functions behind those names are added last, and charge the meter.
	in := instrumenter{lookUpWork: strings.Count(t.text, ":=") / variablesPerWork}
	for _, defined := range parsed.Templates() {
		if err := in.list(defined.Root, nesting{}); err != nil {
			return err
		}
	}
	t.template = parsed.Funcs(t.meter.hooks())
	return nil
}

// expand runs the template on the elements that the rule has matched, and adds the keys and values of its lines to into.
func (t *lineTemplate) expand(found matches, into map[string]string, total *spent) error {
	text, err := t.run(found, total)
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, value, ok := strings.Cut(line, "=")
		if !ok {
			return fmt.Errorf("the line %.80q must look like key=value", line)
		}
		into[key] = value
		if len(into) > maxTemplateKeys {
			return fmt.Errorf("the template yields more than %d keys", maxTemplateKeys)
		}
	}
	return nil
}

// run executes the template. total is what the rule's earlier runs on this node have spent, and this run is added to it.
func (t *lineTemplate) run(found matches, total *spent) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.meter.spent = *total
	defer func() {
		*total = t.meter.spent
		t.meter = meter{} // Free the output, which the return statement has copied by now.
	}()
	err := t.template.Execute(&t.meter, found) // The meter is also the io.Writer.
	return string(t.meter.output), err
}
