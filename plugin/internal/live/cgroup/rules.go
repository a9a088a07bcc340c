package cgroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
)

// Access is a set of ways to use a device.
type Access uint8

// The ways, and their common sets.
const (
	Mknod Access = unix.BPF_DEVCG_ACC_MKNOD
	Read  Access = unix.BPF_DEVCG_ACC_READ
	Write Access = unix.BPF_DEVCG_ACC_WRITE

	ReadWrite = Read | Write
	Full      = Read | Write | Mknod
)

var ways = []struct {
	access Access
	letter string
}{{Read, "r"}, {Write, "w"}, {Mknod, "m"}}

// ParseAccess reads any of the letters r, w and m.
func ParseAccess(letters string) Access {
	var access Access
	for _, way := range ways {
		if strings.Contains(letters, way.letter) {
			access |= way.access
		}
	}
	return access
}

func (a Access) String() string {
	var letters strings.Builder
	for _, way := range ways {
		if a&way.access != 0 {
			letters.WriteString(way.letter)
		}
	}
	return letters.String()
}

// Any stands for every major or minor number, as * does in a rule. It is a value that no real device has, so it serves for a major too.
const Any = bpf.AnyMinor

// Rules maps device numbers to access.
type Rules map[host.Number]Access

// Add adds other's access to r.
func (r Rules) Add(other Rules) {
	for number, access := range other {
		r[number] |= access
	}
}

// Without returns the access that r has and other has not.
func (r Rules) Without(other Rules) Rules {
	rest := Rules{}
	for number, access := range r {
		if access &^= other[number]; access != 0 {
			rest[number] = access
		}
	}
	return rest
}

// Intersect returns the access that both r and other have.
func (r Rules) Intersect(other Rules) Rules {
	both := Rules{}
	for number, access := range r {
		if access &= other[number]; access != 0 {
			both[number] = access
		}
	}
	return both
}

// Numbers returns the numbers in order.
func (r Rules) Numbers() []host.Number {
	return slices.SortedFunc(maps.Keys(r), func(a, b host.Number) int {
		if a.Type != b.Type {
			return strings.Compare(string(a.Type), string(b.Type))
		}
		return slices.Compare([]uint32{a.Major, a.Minor}, []uint32{b.Major, b.Minor})
	})
}

// covering returns the access that r has for a number, by wildcards too.
func (r Rules) covering(n host.Number) Access {
	anyMinor := host.Number{Type: n.Type, Major: n.Major, Minor: Any}
	anyMajor := host.Number{Type: n.Type, Major: Any, Minor: n.Minor}
	anyNumber := host.Number{Type: n.Type, Major: Any, Minor: Any}
	return r[n] | r[anyMinor] | r[anyMajor] | r[anyNumber]
}

// MarshalText writes the rules as cgroup v1's devices.list has them, one on each line: "c 188:* rw". The type is the first letter of
// "char" or "block".
func (r Rules) MarshalText() ([]byte, error) {
	var text []byte
	for _, number := range r.Numbers() {
		text = append(text, formatRule(number, r[number])...)
	}
	return text, nil
}

// UnmarshalText reads what MarshalText writes. It also takes the kernel's type "a", which stands for both "c" and "b".
func (r *Rules) UnmarshalText(text []byte) error {
	rules := Rules{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(strings.Replace(line, ":", " ", 1)) // type, major, minor and access
		if len(fields) != 4 {
			return fmt.Errorf("%q is no device rule", line)
		}
		major, majorErr := parsePart(fields[1])
		minor, minorErr := parsePart(fields[2])
		if majorErr != nil || minorErr != nil {
			return fmt.Errorf("%q is no device rule", line)
		}
		for _, kind := range []host.FileType{host.Char, host.Block} {
			if fields[0] == "a" || fields[0] == string(kind[:1]) {
				rules[host.Number{Type: kind, Major: major, Minor: minor}] |= ParseAccess(fields[3])
			}
		}
	}
	*r = rules
	return nil
}

func formatRule(n host.Number, access Access) string {
	return fmt.Sprintf("%s %s:%s %s\n", n.Type[:1], formatPart(n.Major), formatPart(n.Minor), access)
}

func formatPart(part uint32) string {
	if part == Any {
		return "*"
	}
	return strconv.FormatUint(uint64(part), 10)
}

func parsePart(text string) (uint32, error) {
	if text == "*" {
		return Any, nil
	}
	part, err := strconv.ParseUint(text, 10, 32)
	return uint32(part), err
}
