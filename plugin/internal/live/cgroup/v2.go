package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
)

// programs is the [Filter] of cgroup v2, where every BPF program that is attached to the cgroup must allow a request. To deny a device, it
// is enough to attach one more program, called the denier. To grant a device, each program that would refuse it must be replaced by a copy
// that starts with the grant.
type programs struct {
	// dirs lists the container's cgroup, and then its child cgroup if it has one.
	dirs []*os.File
	// author is the number that tells this plugin's denier and grants from those of another plugin.
	author uint32
}

func (p programs) denierName() string { return fmt.Sprintf("nodefit%08x", p.author) }

// others returns the code of every program but the denier.
func (p programs) others() ([]bpf.Code, error) {
	var codes []bpf.Code
	for _, dir := range p.dirs {
		attached, err := bpf.Attached(dir)
		if err != nil {
			return nil, err
		}
		for _, program := range attached {
			if program.Name != p.denierName() {
				codes = append(codes, program.Code)
			}
		}
		bpf.CloseAll(attached)
	}
	return codes, nil
}

// Allowed returns the access that the cgroup has to some numbers. It ignores the denier, since the next Deny can lift that.
func (p programs) Allowed(numbers []host.Number) (Rules, error) {
	codes, err := p.others()
	if err != nil {
		return nil, err
	}
	return allowedBy(codes, numbers)
}

// List is like Allowed, for every number that has a rule.
func (p programs) List() (Rules, error) {
	codes, err := p.others()
	if err != nil {
		return nil, err
	}
	// A program has no list of rules, so find the numbers that occur in its code, and test each of them.
	mentioned := Rules{}
	for _, code := range codes {
		for _, device := range code.Mentioned() {
			mentioned[numberOf(device)] = Full
		}
	}
	return allowedBy(codes, mentioned.Numbers())
}

// allowedBy returns, for each number, the access that all the programs allow.
func allowedBy(codes []bpf.Code, numbers []host.Number) (Rules, error) {
	allowed := Rules{}
	for _, number := range numbers {
		access := Full
		for _, code := range codes {
			for _, way := range ways { // read, write and mknod
				allows, err := code.Allows(ruleFor(number, way.access))
				if err != nil {
					return nil, err
				}
				if !allows {
					access &^= way.access
				}
			}
		}
		allowed[number] = access
	}
	return allowed, nil
}

// Deny makes the denier refuse just the given rules. With no rules, it removes the denier.
func (p programs) Deny(rules Rules) error {
	dir := p.dirs[0]
	attached, err := bpf.Attached(dir)
	if err != nil {
		return err
	}
	defer bpf.CloseAll(attached)
	var old *bpf.Program
	for _, program := range attached {
		if program.Name == p.denierName() {
			old = program
		}
	}
	code := bpf.Refusing(bpfRules(rules))
	switch {
	case old == nil && len(rules) == 0: // There is no denier, and none is needed.
		return nil
	case old != nil && slices.Equal(old.Code, code): // The denier is right already.
		return nil
	case len(rules) == 0:
		return old.Detach(dir)
	}
	denier, err := bpf.Load(p.denierName(), code)
	if err != nil {
		return err
	}
	defer denier.Close()
	return denier.Attach(dir, old) // If there is an old denier, the new one replaces it in one step.
}

// Grant makes every program but the denier allow the rules. pins are the paths of programs that are pinned in the BPF filesystem. They get
// the grants too, since systemd may attach them later.
func (p programs) Grant(rules Rules, pins []string) error {
	patcher := patcher{author: p.author, rules: rules, patched: map[uint32]*bpf.Program{}}
	defer patcher.close()
	for _, pin := range pins {
		if err := patcher.patchPin(pin); err != nil {
			return err
		}
	}
	for _, dir := range p.dirs {
		if err := patcher.patchAttached(dir, p.denierName()); err != nil {
			return err
		}
	}
	return nil
}

// patcher replaces programs by copies that allow its rules.
type patcher struct {
	author uint32
	rules  Rules
	// patched maps an original's ID to its copy, so that a program that is pinned and attached stays one program.
	patched map[uint32]*bpf.Program
}

func (p patcher) close() {
	for _, program := range p.patched {
		program.Close()
	}
}

// patchPin patches the program that is pinned at a path, if there is one.
func (p patcher) patchPin(path string) error {
	old, err := bpf.Pinned(path)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return err
	}
	defer old.Close()
	patched, err := p.patch(old)
	if err != nil {
		return err
	}
	if patched == old {
		return nil
	}
	return patched.Pin(path)
}

// patchAttached patches each program of a cgroup, apart from the one whose name is except.
func (p patcher) patchAttached(dir *os.File, except string) error {
	attached, err := bpf.Attached(dir)
	if err != nil {
		return err
	}
	defer bpf.CloseAll(attached)
	for _, old := range attached {
		if old.Name == except {
			continue
		}
		patched, err := p.patch(old)
		if err == nil && patched != old {
			err = patched.Attach(dir, old)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// patch returns a copy of a program that allows the rules, or the program itself if it needs no change. The second case matters for
// systemd's own program, since systemd could not detach a replacement.
func (p patcher) patch(old *bpf.Program) (*bpf.Program, error) {
	if patched := p.patched[old.ID]; patched != nil {
		return patched, nil
	}
	original := old.Code.WithoutGrants(p.author)
	allowed, err := allowedBy([]bpf.Code{original}, p.rules.Numbers())
	if err != nil {
		return nil, err
	}
	// Where the program refuses any part of a number's access, grant the whole of it.
	grants := Rules{}
	for number := range p.rules.Without(allowed) {
		grants[number] = p.rules[number]
	}
	code := original.WithGrants(p.author, bpfRules(grants))
	if slices.Equal(code, old.Code) {
		return old, nil
	}
	patched, err := bpf.Load(old.Name, code)
	if err != nil {
		return nil, err
	}
	p.patched[old.ID] = patched
	return patched, nil
}

func bpfRules(rules Rules) []bpf.Rule {
	var list []bpf.Rule
	for _, number := range rules.Numbers() {
		list = append(list, ruleFor(number, rules[number]))
	}
	return list
}

func ruleFor(n host.Number, access Access) bpf.Rule {
	device := bpf.Device{Type: unix.BPF_DEVCG_DEV_CHAR, Major: n.Major, Minor: n.Minor}
	if n.Type == host.Block {
		device.Type = unix.BPF_DEVCG_DEV_BLOCK
	}
	return bpf.Rule{Device: device, Access: uint32(access)}
}

func numberOf(device bpf.Device) host.Number {
	number := host.Number{Type: host.Char, Major: device.Major, Minor: device.Minor}
	if device.Type == unix.BPF_DEVCG_DEV_BLOCK {
		number.Type = host.Block
	}
	return number
}
