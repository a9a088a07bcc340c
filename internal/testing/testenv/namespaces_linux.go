package testenv

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// InNamespaces lets a test run as root of a new user namespace, and in the namespaces that flags add, such as CLONE_NEWNS.
//
// It starts the test binary again in those namespaces, for the calling test alone, so the same call is reached in two processes. In the
// child, inside is true, and the test should do its work. In the parent, InNamespaces waits and returns the child's output. If the test
// fails or is skipped in the child, the same happens in the parent.
func InNamespaces(t *testing.T, flags uintptr) (output string, inside bool) {
	t.Helper()
	const marker = "NODEFIT_TEST_IN_NAMESPACES"
	if os.Getenv(marker) != "" {
		return "", true
	}
	var out strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), marker+"=true"), &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | flags,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		Require(t, &MissingError{Need: "user namespaces", Err: err})
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if strings.Contains(out.String(), "--- SKIP") {
		t.Skip(out.String())
	}
	return out.String(), false
}
