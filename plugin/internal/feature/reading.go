package feature

import (
	"errors"
	"path"
	"strconv"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// reading is one attempt to read one feature, such as cpu.topology. The Scanner passes it to the feature's read function.
type reading struct {
	// reader reads the host's files. It keeps the first failure, so that a read function need not return an error.
	reader host.Reader
	// name is the feature's name.
	name      string
	inventory *host.Inventory
	options   Options
	processor processor
	// reusable is the feature's last value, if that was read without failure under the same settings. Otherwise it is zero.
	reusable Feature
	// scanner is set only for the features in [inlineFeatures], which are read on the Scanner's own goroutine. Any other feature is read on
	// a goroutine that may outlive its timeout, and would then race with the Scanner.
	scanner *Scanner
}

// readInstances describes each device in a sysfs directory such as /sys/block. A device's description, called an instance, has the
// attributes that read returns, and "name". A device for which read returns nil is left out. The result is nil if the directory cannot be
// listed.
//
// Each device gets its own timeout, so a read that hangs holds up no other device. Only the features in [inlineFeatures] may call this,
// since it uses r.scanner.
func (r *reading) readInstances(dir string, read func(reader host.Reader, dir string) map[string]string) []map[string]string {
	names, found := r.reader.List(dir)
	if !found {
		return nil
	}
	instances := []map[string]string{}
	for _, name := range names {
		// The two strings identify the device, for the error and so that a read that still hangs is not started again.
		attributes, err := host.TimedRead(r.inventory, r.name+" in "+dir, name, func(reader host.Reader) map[string]string {
			return read(reader, dir+"/"+name)
		})
		r.reader.Fail(err) // Fail ignores nil.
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

// withAttributes returns a read function for [reading.readInstances], which reads the same attributes of every entry.
func withAttributes(attributes ...string) func(host.Reader, string) map[string]string {
	return func(r host.Reader, dir string) map[string]string { return readAttributes(r, dir, attributes...) }
}

// readAttributes reads some files of a sysfs directory, and leaves out the missing ones. The keys are the files' base names, so
// queue/rotational gives {"rotational": "0"}.
func readAttributes(r host.Reader, dir string, attributes ...string) map[string]string {
	opened, found := r.Open(dir)
	if !found {
		return map[string]string{}
	}
	defer opened.Close()
	return attributesIn(opened, attributes...)
}

// attributesIn is [readAttributes] for a directory that is open.
func attributesIn(opened host.Reader, attributes ...string) map[string]string {
	instance := map[string]string{}
	for _, attribute := range attributes {
		if value, found := opened.Word(attribute); found {
			instance[path.Base(attribute)] = value
		}
	}
	return instance
}

// enabledIf returns a feature with the single attribute "enabled". After a failed read the answer is unknown, so it returns the zero
// Feature.
func (r *reading) enabledIf(enabled bool) Feature {
	if r.reader.Err() != nil {
		return Feature{}
	}
	return Feature{Attributes: map[string]string{"enabled": strconv.FormatBool(enabled)}}
}
