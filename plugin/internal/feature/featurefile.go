package feature

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodefit/nodefit/internal/kubename"
	"github.com/nodefit/nodefit/internal/suggest"
)

// featureFile is what one feature file says at one time.
type featureFile struct {
	features, labels map[string]string
	// expiry is when the first of its lines expires, or the zero time.
	expiry time.Time
	faults []string
}

// directives are those in force at a line. "# +expiry-time=..." applies to all later lines, and "# +no-label" and "# +no-feature" to the next.
type directives struct {
	expires            bool
	expiry             time.Time
	noLabel, noFeature bool
}

// parseFile parses a file that has been through [plainText].
func parseFile(text string, now time.Time) featureFile {
	file := featureFile{features: map[string]string{}, labels: map[string]string{}}
	var next directives
	for i, line := range strings.Split(text, "\n") {
		var err error
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "# +"):
			err = next.parse(line[len("# +"):])
		case line == "" || line[0] == '#':
			continue
		case next.expires && !now.Before(next.expiry):
			continue
		default:
			err = file.add(line, next)
			next.noLabel, next.noFeature = false, false
		}
		if err != nil {
			file.faults = append(file.faults, fmt.Sprintf("line %d: %v", i+1, err))
		}
	}
	return file
}

func (d *directives) parse(directive string) error {
	switch name, value, _ := cutSetting(directive); name {
	case "no-label":
		d.noLabel = true
	case "no-feature":
		d.noFeature = true
	case "expiry-time":
		expiry, err := time.Parse(time.RFC3339, value)
		if err != nil {
			return fmt.Errorf("the expiry time %.64q is ignored: it must be written as 2030-01-31T12:00:00Z", value)
		}
		d.expires, d.expiry = true, expiry
	default:
		return fmt.Errorf("the directive %.64q is unknown%s", name, suggest.DidYouMean(name, []string{"expiry-time", "no-label", "no-feature"}))
	}
	return nil
}

// add takes a line that is name=value, or a name alone, which means true.
func (f *featureFile) add(line string, d directives) error {
	name, value, hasValue := cutSetting(line)
	if !hasValue {
		value = "true"
	}
	if name == "" {
		return fmt.Errorf("%.64q has no name", line)
	}
	f.features[name] = value
	f.labels[name] = value
	f.expiry = earliest(f.expiry, d.expiry)
	if d.noFeature {
		delete(f.features, name)
	}
	switch {
	case d.noLabel:
		delete(f.labels, name)
	case !kubename.IsLabelKey(name):
		return fmt.Errorf("%.64q cannot be the key of a label", name)
	case !kubename.IsLabelValue(value):
		return fmt.Errorf("%.64q cannot be the value of a label", value)
	}
	return nil
}

func cutSetting(s string) (name, value string, found bool) {
	name, value, found = strings.Cut(s, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value), found
}
