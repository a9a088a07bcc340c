// Package hardware identifies what two pods must not share. However a policy spells a
// device file, it resolves to one [Key], and [Index] says which keys overlap.
package hardware

import (
	"fmt"
	"iter"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Kind is a kind of hardware. Its values are stored in the ledger.
type Kind string

// The kinds, each with an example of a key's name.
const (
	USB          Kind = "usb"           // usb:0001
	Interface    Kind = "usb-interface" // usb:0001/if0
	IOMMUGroup   Kind = "iommu-group"   // the lowest address in it, since its number changes with every boot
	PCI          Kind = "pci"           // 0000:3b:02.1
	Auxiliary    Kind = "auxiliary"     // 0000:3b:00.0/sf7
	Mdev         Kind = "mdev"          // its UUID
	GPUPartition Kind = "gpu-partition" // 0000:05:00.0/xcp1
	Disk         Kind = "disk"          // disk:naa.5000c5000000aa01
	Partition    Kind = "partition"     // disk:naa.5000c5000000aa01/part1
	File         Kind = "file"          // a device file, by its place in its hardware: usb:0001/1.0-ttyUSB0
	CDI          Kind = "cdi"           // a device in a vendor's CDI spec: nvidia.com/gpu=0
	Number       Kind = "number"        // a device file that has no hardware in sysfs: char 10:229
	Path         Kind = "path"          // a directory or a FIFO, with its symlinks resolved
)

// Key identifies a piece of hardware. Its kind and name are unique on the host. The zero Key is nothing.
type Key struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Parent is the hardware that it is a part of, if any.
	Parent *Key `json:"parent,omitempty"`
}

// NumberKey returns the key of a device number.
func NumberKey(t host.FileType, major, minor uint32) Key {
	return Key{Kind: Number, Name: fmt.Sprintf("%s %d:%d", t, major, minor)}
}

// Is reports whether two keys are the same hardware. It ignores their parents, so a disk is the same on any controller.
func (k Key) Is(other Key) bool { return k.mapKey() == other.mapKey() }

// Stable reports whether the key stays with its hardware when the kernel renames or renumbers it.
func (k Key) Stable() bool { return k.Kind != "" && k.Kind != Number && k.Kind != Path }

// Lineage returns the key, and then each piece of hardware that contains it.
func (k Key) Lineage() iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for next := &k; next != nil && next.Kind != "" && yield(*next); {
			next = next.Parent
		}
	}
}

// Ancestor returns the first key of a kind in the lineage, or the zero Key.
func (k Key) Ancestor(kind Kind) Key {
	for ancestor := range k.Lineage() {
		if ancestor.Kind == kind {
			return ancestor
		}
	}
	return Key{}
}

// child returns the key of a part of k. If k is the zero Key, the result has no parent.
func (k Key) child(kind Kind, name string) Key {
	if k.Kind == "" {
		return Key{Kind: kind, Name: name}
	}
	return Key{Kind: kind, Name: name, Parent: &k}
}

// mapKey is a Key without its Parent pointer, so that keys of the same hardware are equal.
type mapKey struct {
	kind Kind
	name string
}

func (k Key) mapKey() mapKey { return mapKey{k.Kind, k.Name} }

// Index stores values under keys, and finds the values whose keys overlap a given key. The zero Index is empty.
type Index[T any] struct {
	// at maps a key to the values stored under that key. below maps a key to the values stored under its parts.
	at, below map[mapKey][]T
}

// Add stores a value under a key.
func (x *Index[T]) Add(key Key, value T) {
	if x.at == nil {
		x.at, x.below = map[mapKey][]T{}, map[mapKey][]T{}
	}
	into := x.at // The key itself goes into at, and all of its ancestors into below.
	for k := range key.Lineage() {
		into[k.mapKey()] = append(into[k.mapKey()], value)
		into = x.below
	}
}

// Overlapping returns the values whose keys overlap key. Two keys overlap if they are the same,
// or if one contains the other: a USB device and its tty, a disk and its partition, an IOMMU
// group and its functions. Two parts of one thing do not overlap.
func (x *Index[T]) Overlapping(key Key) iter.Seq[T] {
	return func(yield func(T) bool) {
		yieldAll := func(values []T) bool {
			for _, value := range values {
				if !yield(value) {
					return false
				}
			}
			return true
		}
		for k := range key.Lineage() {
			if !yieldAll(x.at[k.mapKey()]) {
				return
			}
		}
		yieldAll(x.below[key.mapKey()])
	}
}
