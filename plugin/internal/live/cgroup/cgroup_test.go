package cgroup

import (
	"maps"
	"testing"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"/kubepods/pod1/abc/":          {Path: "/kubepods/pod1/abc"},
		"/../../abc":                   {Path: "/abc"},
		"kubepods-pod1.slice:crio:abc": {Path: "/kubepods.slice/kubepods-pod1.slice/crio-abc.scope", Unit: "crio-abc.scope"},
		":docker:abc":                  {Path: "/system.slice/docker-abc.scope", Unit: "docker-abc.scope"},
		"-.slice::abc":                 {Path: "/abc.scope", Unit: "abc.scope"},
		"":                             {},
		"/":                            {},
		"relative/abc":                 {},
		"a.slice:b:../c":               {},
	} {
		if got, err := ParseName(text); got != want || (err != nil) != (want == Name{}) {
			t.Errorf("ParseName(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestContains(t *testing.T) {
	for cgroup, want := range map[string]bool{"/a/b": true, "/a/b/container": true, "/a/bc": false, "/a": false, "/../a/b": false} {
		if got := (Name{Path: "/a/b"}).Contains(cgroup); got != want {
			t.Errorf("Contains(%q) = %v", cgroup, got)
		}
	}
}

func TestRulesAsText(t *testing.T) {
	const text = "b *:* m\nc 1:3 rwm\nc 136:* rw\n"
	want := Rules{
		{Type: host.Block, Major: Any, Minor: Any}: Mknod,
		{Type: host.Char, Major: 1, Minor: 3}:      Full,
		{Type: host.Char, Major: 136, Minor: Any}:  ReadWrite,
	}
	var rules Rules
	if err := rules.UnmarshalText([]byte(text)); err != nil || !maps.Equal(rules, want) {
		t.Errorf("got %v, %v", rules, err)
	}
	if got, err := want.MarshalText(); err != nil || string(got) != text {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"c 1:3", "c x:3 r", "c 1:-1 r"} {
		if rules.UnmarshalText([]byte(bad)) == nil {
			t.Errorf("no error for %q", bad)
		}
	}
}
