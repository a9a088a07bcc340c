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
	// reusable is the feature's last value, if that was read without failure under the same settings. Otherwise it is zero.
	reusable Feature
	// scanner is set only for an [inline] feature, which is read on the Scanner's own goroutine. Any other feature is read on a goroutine
	// that may outlive its timeout, and would then race with the Scanner.
	scanner *Scanner
}

// instance reads some attributes of a sysfs directory, and leaves out the missing ones.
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

// instances returns a named instance for each entry in the directory of a bus or class, or nil if the directory cannot be listed. An
// entry for which read returns nil is left out. Each entry gets its own timeout, so a read that hangs holds up no other entry. Only an
// [inline] feature may call this, since it uses the scanner.
func (r *reading) instances(dir string, read func(reader host.Reader, dir string) map[string]string) []map[string]string {
	names, found := r.List(dir)
	if !found {
		return nil
	}
	instances := []map[string]string{}
	for _, name := range names {
		attributes, err := host.TimedRead(r.inventory, r.name+" in "+dir, name, func(reader host.Reader) map[string]string {
			return read(reader, dir+"/"+name)
		})
		r.Fail(err)
		if errors.Is(err, host.ErrHung) && r.hadInstance(name) {
			attributes = map[string]string{} // Keep only the name; the scanner fills in the last values later.
		}
		if attributes != nil {
			attributes["name"] = validText(name)
			instances = append(instances, attributes)
		}
	}
	return instances
}

// hadInstance reports whether the feature's last value includes the named instance.
func (r *reading) hadInstance(name string) bool {
	for _, instance := range r.scanner.last(r.name).Instances {
		if instance["name"] == name {
			return true
		}
	}
	return false
}

// withAttributes returns a read function for [reading.instances], which reads the same attributes of every entry.
func withAttributes(attributes ...string) func(host.Reader, string) map[string]string {
	return func(r host.Reader, dir string) map[string]string { return instance(r, dir, attributes...) }
}

// boolean returns a feature with the single attribute "enabled". After a failed read the answer is unknown, so it returns the zero
// Feature.
func (r *reading) boolean(enabled bool) Feature {
	if r.Err() != nil {
		return Feature{}
	}
	return Feature{Attributes: map[string]string{"enabled": strconv.FormatBool(enabled)}}
}
