package e2e

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func testHarnessTakesKubeletSettings(t *testing.T, c *cluster.Cluster) {
	testenv.Require(t, c.WaitForAllocatable(t.Context(), corev1.ResourcePods, sharedMaxPods))
}

func testHarnessKeepsPodsThroughRestarts(t *testing.T, c *cluster.Cluster) {
	pod := run(t, c, cluster.NewPod("survivor"))
	testenv.Require(t, c.Restart(t.Context(), cluster.Containerd, cluster.Kubelet))
	eventually(t, func() error {
		_, err := c.Shell(t.Context(), pod, "true")
		return err
	})
}

// TestHarnessLeavesNothingBehind runs itself in a second process, which holds a cluster with a pod and is then ended.
func TestHarnessLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	if os.Getenv("NODEFIT_HOLD_CLUSTER") != "" {
		c := cluster.ForTest(t, cluster.Options{})
		testenv.Require(t, c.RunPod(t.Context(), cluster.NewPod("held")))
		_, err := fmt.Fprintln(os.Stdout, c.Dir())
		testenv.Require(t, err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	for name, end := range map[string]func(pid int) error{
		"on Ctrl-C":   func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) },
		"when killed": func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			holder, dir := holdCluster(t)
			if len(traces(dir)) < 2 {
				t.Fatalf("a running cluster has only the traces %v", traces(dir))
			}
			testenv.Require(t, end(holder))
			// A cgroup cannot be removed while a process is in it, so this covers the processes too.
			eventually(t, func() error {
				if left := traces(dir); len(left) > 0 {
					return fmt.Errorf("left behind: %v", left)
				}
				return nil
			})
		})
	}
}

func holdCluster(t *testing.T) (pid int, dir string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestHarnessLeavesNothingBehind$", "-test.v=false")
	cmd.Env = append(os.Environ(), "NODEFIT_HOLD_CLUSTER=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	testenv.Require(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Require(t, err)
	testenv.Require(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	output := bufio.NewReader(stdout)
	line, _ := output.ReadString('\n')
	if line == "PASS\n" {
		t.Skip("the second process was skipped, and has recorded why")
	}
	if !filepath.IsAbs(line) {
		rest, _ := io.ReadAll(output)
		t.Fatalf("the second process started no cluster: %s%s", line, rest)
	}
	return cmd.Process.Pid, strings.TrimSpace(line)
}

// traces lists a cluster's directory and cgroups, as far as they exist.
func traces(dir string) []string {
	found, _ := filepath.Glob(dir)
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == filepath.Base(dir) {
			found = append(found, path)
			return fs.SkipDir
		}
		return nil
	})
	return found
}
