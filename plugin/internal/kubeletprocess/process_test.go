package kubeletprocess_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/kubeletprocess"
)

func TestSettingsAreThoseOfTheRunningKubelet(t *testing.T) {
	put := func(path, content string) {
		testenv.Require(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600)))
	}
	host, pod := t.TempDir(), t.TempDir()
	put(host+"/var/lib/kubelet/config.yaml", "{kind: KubeletConfiguration, topologyManagerPolicy: best-effort}")
	put(host+"/etc/config.json", `{"kind": "KubeletConfiguration", "topologyManagerPolicy": "restricted", "topologyManagerScope": "pod"}`)
	put(pod+"/var/lib/kubelet/config.yaml", "")
	testenv.Require(t, errors.Join(os.Symlink("/var/lib/kubelet", host+"/linked"), os.Symlink("/etc/config.json", host+"/etc/linked.json")))
	for line, want := range map[string]string{
		"k3s server":                        "best-effort container",
		"kubelet":                           "none container",
		"kubelet --config=/etc/config.json": "restricted pod",
		"kubelet --root-dir=/linked --config=/etc/linked.json":                               "restricted pod",
		"kubelet --config /etc/config.json --v=2 --topology_manager_policy single-numa-node": "single-numa-node pod",
		"kubelet --root-dir=/etc --topology-manager-policy=restricted":                       "best-effort container",
	} {
		proc := t.TempDir()
		run := func(pid, root, line string) {
			args := strings.Fields(line)
			put(proc+pid+"/comm", args[0]+"\n")
			put(proc+pid+"/cmdline", strings.Join(args, "\x00")+"\x00")
			testenv.Require(t, os.Symlink(root, proc+pid+"/root"))
		}
		run("/10", pod, "kubelet --topology-manager-scope=pod")
		run("/20", host, line)
		got, err := (&kubeletprocess.Process{ProcDir: proc, RootDir: host + "/var/lib/kubelet"}).Settings()
		if got.Policy+" "+got.Scope != want || err != nil {
			t.Errorf("%s gives %+v, %v, want %s", line, got, err, want)
		}
	}
}
