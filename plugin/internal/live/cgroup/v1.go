package cgroup

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// lists is the [Filter] of cgroup v1, where devices.list shows a cgroup's rules, and writes to devices.allow and devices.deny change them.
// A cgroup allows no more than its parent, and loses what its parent loses.
type lists struct {
	// dirs lists the container's cgroup, and then any below it. The container's processes are in the last.
	dirs []*os.File
}

// List returns the rules of the cgroup that has the container's processes.
func (l lists) List() (Rules, error) { return readList(l.dirs[len(l.dirs)-1]) }

// Allowed returns the access that the container has to each number, as bits for r, w and m. covering counts wildcard rules too.
func (l lists) Allowed(numbers []host.Number) (Rules, error) {
	list, err := l.List()
	if err != nil {
		return nil, err
	}
	allowed := Rules{}
	for _, number := range numbers {
		allowed[number] = list.covering(number)
	}
	return allowed, nil
}

// Deny takes the given access away in each cgroup. It returns an error if a wildcard rule still lets the container read or write.
func (l lists) Deny(rules Rules) error {
	var errs []error
	for i, dir := range l.dirs {
		hasProcesses := i == len(l.dirs)-1
		list, err := readList(dir)
		if err != nil {
			return err
		}
		for _, number := range rules.Numbers() {
			if list[number]&rules[number] != 0 {
				errs = append(errs, writeRule(dir, "devices.deny", number, rules[number]))
				delete(list, number) // The check below then sees only the wildcard rules.
			}
			// A denial changes only the rule for the exact number, and leaves a rule such as "c 188:* rw" as it is.
			stillOpen := list.covering(number)&rules[number]&ReadWrite != 0
			if stillOpen && hasProcesses {
				errs = append(errs, fmt.Errorf("device %s cannot be denied: the container's cgroup has a wildcard rule for it", number))
			}
		}
	}
	return errors.Join(errs...)
}

// Grant gives the access in each cgroup, parents first. The second argument, the pinned BPF programs, matters only on cgroup v2.
func (l lists) Grant(rules Rules, _ []string) error {
	for _, dir := range l.dirs {
		list, err := readList(dir)
		if err != nil {
			return err
		}
		for number, access := range rules {
			missing := access &^ list.covering(number)
			if missing == 0 {
				continue
			}
			// Repeat the wanted read and write bits: an open for reading and writing needs one rule that allows both.
			if err := writeRule(dir, "devices.allow", number, missing|(access&ReadWrite)); err != nil {
				return err
			}
		}
	}
	return nil
}

func readList(dir *os.File) (Rules, error) {
	text, err := readAt(dir, "devices.list")
	if err != nil {
		return nil, err
	}
	var list Rules
	err = list.UnmarshalText(text)
	return list, err
}

func writeRule(dir *os.File, name string, number host.Number, access Access) error {
	file, err := openAt(int(dir.Fd()), name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(formatRule(number, access))
	return err
}
