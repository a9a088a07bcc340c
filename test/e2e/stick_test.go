package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const zigbee = "nodefit.io/zigbee"

// withZigbee returns a machine that serves the shipped example.
func withZigbee(t *testing.T, helmFlags ...string) *cluster.Machine {
	t.Helper()
	m := cluster.NewMachine(t, cluster.Options{}, helmFlags...)
	_, err := m.Kubectl(t.Context(), "apply", "--filename="+example(t, "zigbee"))
	testenv.Require(t, err)
	return m
}

func example(t *testing.T, name string) string {
	t.Helper()
	path, err := testenv.Path("deployment/examples/" + name + ".yaml")
	testenv.Require(t, err)
	return path
}

func hasStick(m *cluster.Machine, pod *corev1.Pod, want uint32) error {
	got, err := m.TTY(pod, "/dev/zigbee")
	if err == nil && got != want {
		return fmt.Errorf("%s has ttyUSB%d at /dev/zigbee, want ttyUSB%d", pod.Name, got, want)
	}
	return err
}
