package device_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

func resolve(t *testing.T, h *fakehost.Host, namesAndSpecs ...string) []device.Resource {
	t.Helper()
	resources, _ := device.Resolve(device.Input{Policies: fakenode.Policies(t, namesAndSpecs...), View: fakenode.View(h)})
	return resources
}

func TestPaths(t *testing.T) {
	h := fakehost.New(t)
	for i, name := range strings.Fields("a1 a2 a10 b1 b2 ctl shm/x") {
		h.Char("/dev/"+name, 240, uint32(i))
	}
	h.File("/dev/file", "")
	h.File("/etc/shadow", "")
	h.Symlink("/dev/links/abs", "/dev/a1")
	h.Symlink("/dev/links/again", "../a1")
	h.Symlink("/dev/links/out", "../../../../etc/shadow")
	h.Symlink("/dev/links/self", "self")
	h.Symlink("/dev/etc", "/etc")
	h.Char("/devious", 8, 0)
	h.Char("/dev/z\xff", 240, 9)
	h.Symlink("/dev/up", "links/../..")
	h.Symlink("/dev/shm/sub/link", "/dev/a1")
	if err := os.Chmod(h.Path("/dev/shm"), 0o777); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		paths string
		want  []string
	}{
		"a glob gives a device for each match":    {`{path: /dev/b*, containerPath: /x/}`, []string{"b1 = b1>/x/b1", "b2 = b2>/x/b2"}},
		"plain members join each device":          {`{path: /dev/ctl}, {path: "/dev/b?"}`, []string{"b1 = ctl b1", "b2 = ctl b2"}},
		"globs pair in natural order":             {`{path: /dev/a*}, {path: /dev/b*}`, []string{"a1 = a1 b1", "a2 = a2 b2", "# a10 has no partner among b*"}},
		"an optional glob may run out":            {`{path: /dev/b*, optional: true}, {path: /dev/a*}`, []string{"a1 = b1 a1", "a10 = a10", "a2 = b2 a2"}},
		"optional globs alone do not fan out":     {`{path: /dev/b*, optional: true}, {path: /dev/ctl}`, []string{"ctl = b1 b2 ctl"}},
		"a required member must exist":            {`{path: /dev/ctl}, {path: /dev/none}`, []string{"# nothing matches none"}},
		"all optional and all absent":             {`{path: /dev/x, optional: true}, {path: /dev/y, optional: true}`, nil},
		"a directory is passed whole":             {`{path: /dev/links/}`, []string{"links = links a1>links/abs a1>links/again"}},
		"a regular file is no device":             {`{path: /dev/file}`, []string{"# file is not a device file..."}},
		"one container path for two device files": {`{path: /dev/a1, containerPath: /x}, {path: /dev/b1, containerPath: /x}`, []string{"a1 = a1>/x b1>/x ! a1 and b1 would both be at /x..."}},
		"a world-writable directory":              {`{path: /dev/shm/x*}`, []string{"# shm/x is reached through shm, where any user can replace it"}},
		"below a world-writable directory":        {`{path: /dev/shm/sub/link}`, []string{"# shm/sub/link is reached through shm..."}},
		"a name that only begins the same":        {`{path: /devious}`, []string{"# /devious is outside..."}},
		"a link to a directory outside":           {`{path: /dev/up/devious}`, []string{"# up/devious leads to /devious, which is outside..."}},
		"a glob cannot spell ..":                  {`{path: "/dev/.[.]/devious"}`, []string{"# nothing matches .[.]/devious"}},
		"a name that is not UTF-8":                {`{path: /dev/z*}`, []string{`# "z\xff" is not valid UTF-8...`}},
		"a glob cannot look outside":              {`{path: /dev/e*/*}`, []string{"# nothing matches e*/*"}},
		"symlinks resolve within the root": {`{path: /dev/links/*}`, []string{
			"links/abs = a1>links/abs", "# links/out leads to /etc/shadow, which is outside...", "# follow links/self: too many levels...",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			fakenode.Expect(t, resolve(t, h, "p", "devices: [{paths: ["+c.paths+"]}]"), of("p", c.want)...)
		})
	}

	t.Run("entries with one lead stay apart", func(t *testing.T) {
		fakenode.Expect(t, resolve(t, h, "p", `devices: [{paths: [{path: /dev/ctl}, {path: /dev/a1}]}, {paths: [{path: /dev/ctl}, {path: /dev/a2}]}]`),
			"p: ctl = ctl a1", "p: ctl+a2 = ctl a2")
	})
	t.Run("overlaps are served and noted", func(t *testing.T) {
		const spec = `{shares: 2, devices: [{paths: [{path: /dev/ctl}]}]}`
		fakenode.Expect(t, resolve(t, h, "p", spec, "q", spec), "p: ctl = ctl", "p: # ctl is also served by policy q", "q: ctl = ctl", "q: # ctl is also served by policy p")
		fakenode.Expect(t, resolve(t, h, "p", spec, "q", spec, "r", spec)[2:], "r: ctl = ctl", "r: # ctl is also served by policy p and 1 more")
	})
	t.Run("a missing mount disables the devices", func(t *testing.T) {
		fakenode.Expect(t, resolve(t, h, "p", `{devices: [{virtual: {}}], mounts: [{hostPath: /dev/none}]}`), "p: virtual = ! cannot mount: none does not exist")
	})
}

func TestGlobsPairByParentHardware(t *testing.T) {
	h := fakehost.New(t)
	first, second := fakehost.Camera("1-1", "A", 0), fakehost.Camera("1-2", "B", 1)
	first.Interfaces[2], second.Interfaces[2] = second.Interfaces[2], first.Interfaces[2] // The sound cards came up the other way round.
	a := h.PlugUSB(first)
	h.PlugUSB(second)
	const spec = `devices: [{paths: [{path: "/dev/video[02]"}, {path: /dev/snd/pcm*}]}]`
	fakenode.Expect(t, resolve(t, h, "p", spec), "p: usb:A/1.0-video0 = video0 snd/pcmC1D0c", "p: usb:B/1.0-video0 = video2 snd/pcmC0D0c")
	h.Unplug(a)
	fakenode.Expect(t, resolve(t, h, "p", spec), "p: usb:B/1.0-video0 = video2 snd/pcmC0D0c")
}

func TestAGlobsMatchesAreBounded(t *testing.T) {
	h := fakehost.New(t)
	for i := range 91 { // Each leads back to /dev, so that two levels have 91 * 91 matches.
		h.Symlink(fmt.Sprint("/dev/", i), ".")
	}
	fakenode.Expect(t, resolve(t, h, "p", `devices: [{paths: [{path: /dev/*/*/*/*/*/*}]}]`), "p: # */*/*/*/*/* has more than 8192 matches")
}

func TestNotesAreBounded(t *testing.T) {
	h := fakehost.New(t)
	for i := range 50 {
		h.File(fmt.Sprintf("/dev/f%d", i), "")
	}
	if notes := resolve(t, h, "p", `devices: [{paths: [{path: /dev/f*}]}]`)[0].Notes; len(notes) != 21 || notes[20] != "and 30 more" {
		t.Errorf("the notes are %q", notes)
	}
}
