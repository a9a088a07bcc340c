package kernel

import (
	"fmt"
	"slices"
	"strings"
)

// A container is one run of an app's container. What is asked of it fails once it has exited.
type container struct{ app, id string }

func (m *machine) running(app string) container {
	m.t.Helper()
	return container{app, strings.TrimPrefix(m.waitForPod(app, isRunning).Status.ContainerStatuses[0].ContainerID, "containerd://")}
}

// A ttyDriver names its devices after their minor numbers.
type ttyDriver struct {
	prefix string
	major  int
}

var (
	sticks = ttyDriver{"/dev/ttyUSB", 188}
	modems = ttyDriver{"/dev/ttyACM", 166}
)

// describeTTYs is a script that prints which of a driver's devices the container $id has files for, and which its cgroup lets it
// open, whether or not they exist. It starts no process through the runtime, which would take seconds.
const describeTTYs = `
pid=$(cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/init.pid)
cd /proc/$pid/root
for file in dev/stick ${prefix#/}*; do
	if [ -c $file ]; then stat -c "/$file is $prefix%Lr" $file || echo "/$file has just gone"; fi
done
probe=/var/probe-$major-
for minor in 0 1 2 3; do [ -e $probe$minor ] || mknod $probe$minor c $major $minor; done
echo $$ >/sys/fs/cgroup$(cut -d : -f 3- /proc/$pid/cgroup)/cgroup.procs
for minor in 0 1 2 3; do
	case $(true 2>&1 <$probe$minor) in *"not permitted") ;; *) echo "may open $prefix$minor";; esac
done`

// checkTTYs checks that a container has just these files of a driver, and may open no other. files maps its paths to the host's.
func (m *machine) checkTTYs(c container, driver ttyDriver, files map[string]string) error {
	m.t.Helper()
	var want []string
	for path, hostPath := range files {
		want = append(want, path+" is "+hostPath, "may open "+hostPath)
	}
	slices.Sort(want)
	got := m.shell(fmt.Sprintf("id=%s prefix=%s major=%d%s", c.id, driver.prefix, driver.major, describeTTYs))
	if got != strings.Join(want, "\n") {
		return fmt.Errorf("in the container of %s:\n%s\nwant %q", c.app, got, want)
	}
	return nil
}

// requireStick requires that a container has one of the host's files as /dev/stick, and can reach no other stick.
func (m *machine) requireStick(c container, hostPath string) {
	m.t.Helper()
	m.must(m.checkTTYs(c, sticks, map[string]string{"/dev/stick": hostPath}))
}

func (m *machine) waitForStick(c container, hostPath string) {
	m.t.Helper()
	m.eventually(func() error { return m.checkTTYs(c, sticks, map[string]string{"/dev/stick": hostPath}) })
}

func (m *machine) waitForNoStick(c container) {
	m.t.Helper()
	m.eventually(func() error { return m.checkTTYs(c, sticks, nil) })
}
