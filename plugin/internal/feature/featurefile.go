package feature

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodefit/nodefit/internal/kubename"
	"github.com/nodefit/nodefit/internal/suggest"
)

// A feature file is a text file through which another program on the host adds features and labels. Each line sets both a feature and a
// label, unless a directive, which is a comment that starts with "# +", says otherwise:
//
//	my-accelerator
//	# +no-label
//	firmware=1.2
//	# +expiry-time=2030-01-31T12:00:00Z
//	self-test=passed

// featureFile is a parsed feature file, without the lines that have expired.
type featureFile struct {
	features, labels map[string]string
	// expiry is when the first of its lines expires. The zero time means never, here and for [earliest].
	expiry time.Time
	// faults says what is wrong with each bad line.
	faults []string
}

// directives are the directives in force at a line. "# +expiry-time=..." applies to all later lines, and "# +no-label" and "# +no-feature"
// apply only to the next line that has not expired.
type directives struct {
	expires            bool
	expiry             time.Time
	noLabel, noFeature bool
}

// parseFile parses a file that [plainText] has turned into UTF-8 with \n at the ends of lines.
func parseFile(text string, now time.Time) featureFile {
	file := featureFile{features: map[string]string{}, labels: map[string]string{}}
	var inForce directives
	for i, line := range strings.Split(text, "\n") {
		var err error
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "# +"):
			err = inForce.parse(line[len("# +"):])
		case line == "" || line[0] == '#':
			continue
		case inForce.expires && !now.Before(inForce.expiry): // The line has expired.
			continue
		default:
			err = file.add(line, inForce)
			inForce.noLabel, inForce.noFeature = false, false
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

// add takes a line that is name=value, or a name alone, which means true. The line replaces any earlier one with that name: under no-label,
// for example, the earlier line's label goes too. An invalid label is only reported here, and [Scanner.Labels] leaves it out later.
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
