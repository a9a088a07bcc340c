package bpf

import (
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	char  = unix.BPF_DEVCG_DEV_CHAR
	block = unix.BPF_DEVCG_DEV_BLOCK
	read  = unix.BPF_DEVCG_ACC_READ
	write = unix.BPF_DEVCG_ACC_WRITE
)

// runcs is laid out as runc does it, for "c 1:3 r" and "c 136:* rwm".
var runcs = Code{
	{0x61, 0x12, 0, 0}, {0x54, 0x02, 0, 0xffff}, {0x61, 0x13, 0, 0}, {0x74, 0x03, 0, 16}, {0x61, 0x14, 4, 0}, {0x61, 0x15, 8, 0},
	{0x55, 0x02, 7, char}, {0xbc, 0x31, 0, 0}, {0x54, 0x01, 0, read}, {0x5d, 0x31, 4, 0}, {0x55, 0x04, 3, 1}, {0x55, 0x05, 2, 3}, {0xb4, 0, 0, 1}, {Op: 0x95},
	{0x55, 0x02, 3, char}, {0x55, 0x04, 2, 136}, {0xb4, 0, 0, 1}, {Op: 0x95},
	{0xb4, 0, 0, 0}, {Op: 0x95},
}

func check(t *testing.T, code Code, verdicts map[Rule]bool) {
	t.Helper()
	for request, want := range verdicts {
		if got, err := code.Allows(request); got != want || err != nil {
			t.Errorf("Allows(%v) = %v, %v", request, got, err)
		}
	}
}

func TestGrants(t *testing.T) {
	stick, disk := Device{char, 188, 0}, Device{block, 8, 0}
	one := runcs.WithGrants(1, []Rule{{stick, read}})
	both := one.WithGrants(2, []Rule{{disk, read | write}})
	check(t, both, map[Rule]bool{
		{stick, read}: true, {stick, read | write}: false, {Device{block, 188, 0}, read}: false, {disk, read | write}: true,
		{Device{char, 1, 3}, read}: true, {Device{char, 1, 3}, write}: false, {Device{char, 136, AnyMinor}, write}: true,
	})
	check(t, both.WithoutGrants(1), map[Rule]bool{{stick, read}: false, {disk, read}: true})
	if got := both.WithoutGrants(3).WithoutGrants(1).WithoutGrants(2); !slices.Equal(got, runcs) {
		t.Errorf("without any grants: %v", got)
	}
}

func TestRefusing(t *testing.T) {
	stick := Device{char, 188, 0}
	check(t, Refusing([]Rule{{stick, write}}), map[Rule]bool{{stick, read}: true, {stick, read | write}: false, {Device{char, 188, 1}, write}: true})
}

func TestMentioned(t *testing.T) {
	mentioned := runcs.WithGrants(1, []Rule{{Device{block, 8, 4}, read}}).Mentioned()
	for _, device := range []Device{{char, 1, 3}, {char, 136, AnyMinor}, {block, 8, 4}} {
		if !slices.Contains(mentioned, device) {
			t.Errorf("%v is not in %v", device, mentioned)
		}
	}
}

func TestUnreadable(t *testing.T) {
	for name, code := range map[string]Code{
		"hidden":  nil,
		"call":    {{Op: unix.BPF_JMP | unix.BPF_CALL}, {Op: opExit}},
		"loop":    {{Op: unix.BPF_JMP | unix.BPF_JA, Offset: -1}},
		"stack":   {{Op: opLoad32, Registers: 0xa0, Offset: -4}, {Op: opExit}},
		"endless": {{Op: opSet}},
	} {
		if _, err := code.Allows(Rule{}); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAsWritten(t *testing.T) {
	written := Code{{0x61, 0x12, 4, 0}, {0x55, 0x02, 2, 188}, {0xb7, 0, 0, 1}, {Op: 0x95}, {0xb7, 0, 0, 0}, {Op: 0x95}}
	rewritten := Code{
		{0x61, 0x12, 4, 0}, {0xbc, 0x22, 0, 1},
		{0xb7, 0x0b, 0, 188 ^ 77}, {0xa7, 0x0b, 0, 77}, {0x5d, 0xb2, 4, 0},
		{0xb7, 0x0b, 0, 1 ^ -5}, {0xa7, 0x0b, 0, -5}, {0xbf, 0xb0, 0, 0}, {Op: 0x95},
		{0xaf, 0, 0, 0}, {Op: 0x95},
	}
	for _, code := range []Code{written, rewritten} {
		if got := code.asWritten(); !slices.Equal(got, written) {
			t.Errorf("got %v", got)
		}
	}
}
