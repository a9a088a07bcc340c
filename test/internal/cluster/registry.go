package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const registryConfig = `{version: 0.1, log: {level: error}, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}`

// StartRegistry runs a real image registry until the test ends, and returns its address, on loopback. It speaks plain HTTP. The node has a
// network namespace of its own, so there are two servers with the same address and storage: one outside for the test, and one on the node.
func (c *Cluster) StartRegistry(tb testing.TB) string {
	tb.Helper()
	ctx, program := tb.Context(), testenv.Program(tb, "docker-registry")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Require(tb, err)
	address := free.Addr().String()
	testenv.Require(tb, free.Close())
	config := filepath.Join(c.Dir(), "registry.yaml")
	testenv.Require(tb, os.WriteFile(config, fmt.Appendf(nil, registryConfig, address, filepath.Join(c.Dir(), "registry")), 0o644))

	outside := exec.CommandContext(ctx, program, "serve", config)
	outside.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Require(tb, outside.Start())
	tb.Cleanup(func() { _ = outside.Wait() })
	testenv.Require(tb, c.StartProgram(ctx, program, "serve", config))
	testenv.Eventually(tb, Timeout, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = c.Exec(ctx, "busybox", "wget", "-qO-", "http://"+address+"/v2/")
		return err
	})
	return address
}
