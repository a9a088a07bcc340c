// Package pciname reads the ways in which a policy names PCI functions.
package pciname

import (
	"fmt"
	"strconv"
	"strings"
)

// NormalAddress returns a PCI address as sysfs spells it: in lower case, and
// with the domain that lspci leaves out.
func NormalAddress(address string) string {
	address = strings.ToLower(address)
	if strings.Count(address, ":") == 1 {
		return "0000:" + address
	}
	return address
}

// PhysicalFunction is a parsed element of a policy's physicalFunctions, which selects SR-IOV virtual functions (VFs) by their parent. For
// example, ens1f0#0,2-7 selects the VFs 0 and 2 to 7 of ens1f0.
type PhysicalFunction struct {
	// Name is the parent's network interface, or its PCI address as sysfs spells it.
	Name string
	// ranges has the first and last index of each range of VFs. With no ranges, all VFs are selected.
	ranges [][2]int
}

// ParsePhysicalFunction parses text such as ens1f0 or 0000:3b:00.0#0,2-7.
func ParsePhysicalFunction(text string) (PhysicalFunction, error) {
	name, indexes, ranged := strings.Cut(text, "#")
	if name == "" {
		return PhysicalFunction{}, fmt.Errorf("%q has no link name or PCI address", text)
	}
	if strings.Contains(name, ":") {
		name = NormalAddress(name)
	}
	pf := PhysicalFunction{Name: name}
	if !ranged {
		return pf, nil
	}
	for span := range strings.SplitSeq(indexes, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if errFirst != nil || errLast != nil || first > last {
			return PhysicalFunction{}, fmt.Errorf("%q is not a VF index or a rising range such as 2-7", span)
		}
		pf.ranges = append(pf.ranges, [2]int{int(first), int(last)})
	}
	return pf, nil
}

// Includes reports whether the VF with this index is selected.
func (pf PhysicalFunction) Includes(index int) bool {
	for _, r := range pf.ranges {
		if r[0] <= index && index <= r[1] {
			return true
		}
	}
	return len(pf.ranges) == 0
}
