package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kubectl runs kubectl as the administrator, and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	stdout, _, err := c.run(ctx, "" /* stdin */, "kubectl", args)
	return stdout, err
}

// Apply applies YAML documents. flags are kubectl's.
func (c *Cluster) Apply(ctx context.Context, yaml string, flags ...string) error {
	_, _, err := c.run(ctx, yaml, "kubectl", append([]string{"apply", "--filename=-"}, flags...))
	return err
}

// Delete deletes the objects in YAML documents, as far as they exist. flags are kubectl's.
func (c *Cluster) Delete(ctx context.Context, yaml string, flags ...string) error {
	_, _, err := c.run(ctx, yaml, "kubectl", append([]string{"delete", "--ignore-not-found", "--filename=-"}, flags...))
	return err
}

// Helm runs helm as the administrator, and returns all that it prints.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	stdout, stderr, err := c.run(ctx, "" /* stdin */, "helm", args)
	return stdout + stderr, err
}

// run runs kubectl or helm on the host, outside the sandbox that the cluster runs in. The program gets only PATH of the user's environment,
// so that no setting can lead it to another cluster. Its home directory is removed with this cluster.
func (c *Cluster) run(ctx context.Context, stdin, program string, args []string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(c.Dir(), "bin", program), args...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + filepath.Join(c.Dir(), "home"), "PATH=" + os.Getenv("PATH")}
	var out, errOut strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, strings.TrimSpace(errOut.String()))
	}
	return out.String(), errOut.String(), err
}
