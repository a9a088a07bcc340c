package feature

import (
	"errors"
	"path"
	"strconv"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// reading is one attempt to read one feature.
type reading struct {
	host.Reader
	name      string
	inventory *host.Inventory
	options   Options
	processor processor
	// unchanged is the feature's last value, if that was read without failure under the same settings.
	unchanged Feature
	// scanner is nil unless the feature is [inline]. Any other reader may be left running after a timeout.
	scanner *Scanner
}

// instance returns those of the attributes that a sysfs directory has.
func instance(r host.Reader, dir string, attributes ...string) map[string]string {
	opened, found := r.Open(dir)
	if !found {
		return map[string]string{}
	}
	defer opened.Close()
	return attributesIn(opened, attributes...)
}

// attributesIn is [instance] for a directory that is open.
func attributesIn(opened host.Reader, attributes ...string) map[string]string {
	instance := map[string]string{}
	for _, attribute := range attributes {
		if value, found := opened.Word(attribute); found {
			instance[path.Base(attribute)] = value
		}
	}
	return instance
}

// instances returns a named instance for each entry of a bus or class, or nil if it cannot be
// listed. An entry for which read returns nil is left out. One that hangs holds up no other.
func (r *reading) instances(dir string, read func(r host.Reader, dir string) map[string]string) []map[string]string {
	names, found := r.List(dir)
	if !found {
		return nil
	}
	instances := []map[string]string{}
	for _, name := range names {
		attributes, err := host.TimedRead(r.inventory, r.name+" in "+dir, name, func(r host.Reader) map[string]string {
			return read(r, dir+"/"+name)
		})
		r.Fail(err)
		if errors.Is(err, host.ErrHung) && r.known(name) {
			attributes = map[string]string{} // The last values are filled in.
		}
		if attributes != nil {
			attributes["name"] = validText(name)
			instances = append(instances, attributes)
		}
	}
	return instances
}

// known reports whether the feature's last value has an instance with a name.
func (r *reading) known(name string) bool {
	for _, instance := range r.scanner.last(r.name).Instances {
		if instance["name"] == name {
			return true
		}
	}
	return false
}

// withAttributes returns a function for instances that reads the same attributes of every entry.
func withAttributes(attributes ...string) func(host.Reader, string) map[string]string {
	return func(r host.Reader, dir string) map[string]string { return instance(r, dir, attributes...) }
}

// boolean returns a feature whose one element says whether it is enabled, unless that is not known.
func (r *reading) boolean(enabled bool) Feature {
	if r.Err() != nil {
		return Feature{}
	}
	return Feature{Attributes: map[string]string{"enabled": strconv.FormatBool(enabled)}}
}
