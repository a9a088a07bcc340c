package systemd

import (
	"slices"
	"testing"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
)

func TestChanged(t *testing.T) {
	tty := func(minor uint32) host.Number { return host.Number{Type: host.Char, Major: 188, Minor: minor} }
	old := List{{"char-pts", "rwm"}, {"/dev/char/188:0", "rw"}, {"/dev/char/188:1", "rw"}, {"/dev/char/188:2", "r"}}
	remove := cgroup.Rules{tty(0): cgroup.Full, tty(1): cgroup.Write}
	add := cgroup.Rules{tty(2): cgroup.Write, tty(cgroup.Any): cgroup.Mknod, {Type: host.Block, Major: 8}: cgroup.Read}
	want := List{{"char-pts", "rwm"}, {"/dev/char/188:1", "r"}, {"/dev/char/188:2", "rw"}, {"/dev/block/8:0", "r"}, {"char-188", "m"}}

	if got, differs := old.Changed(remove, add); !differs || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, differs)
	}
	if got, differs := want.Changed(remove, add); differs || !slices.Equal(got, want) {
		t.Errorf("the second time, got %v, %v", got, differs)
	}
}
