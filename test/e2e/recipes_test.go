package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/manual"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const recipesPage = "../../docs/recipes.md"

func testTheAPIServerAcceptsEveryRecipe(t *testing.T, c *cluster.Cluster) {
	for _, example := range manual.Read(t, recipesPage).Examples() {
		if example.IsForeign() {
			continue
		}
		if err := c.Apply(t.Context(), example.YAML, "--dry-run=server"); err != nil {
			t.Errorf("line %d: %v", example.Line, err)
		}
	}
}

func TestTheManualsFirstExamplesRunAsWrittenOnARelease(t *testing.T) {
	t.Parallel()
	m := cluster.NewEmptyMachine(t, cluster.Options{})
	registry := m.StartRegistry(t) + "/team"
	chart := makeRelease(t, registry)
	installRelease(t, m.Cluster, "install", chart)
	checkImages(t, m.Cluster, registry+"/nodefit:"+releasedVersion+"@sha256:", releasedVersion)

	t.Run("example", func(t *testing.T) {
		testenv.Require(t, cluster.CheckFuse())
		apply(t, m.Cluster, testenv.ReadFile(t, "deployment/examples/fuse.yaml"))
		pod := run(t, m.Cluster, cluster.NewPod("first", "nodefit.io/fuse"))
		testenv.Require(t, m.Open(t.Context(), pod, cluster.Fuse))
	})

	image, err := m.BusyboxImage(t.Context())
	testenv.Require(t, err)
	image.Name = "docker.io/library/busybox:1.37"
	testenv.Require(t, m.LoadImage(t.Context(), image))

	t.Run("start", func(t *testing.T) {
		applyExample(t, m.Cluster, "../../docs/start.md")
		eventually(t, func() error { return m.Open(t.Context(), cluster.NewPod("fuse"), cluster.Fuse) })
	})

	// The other examples need a stick, and only these values show the plugin a made-up one.
	installRelease(t, m.Cluster, "upgrade", chart, m.HelmFlags()...)
	t.Run("recipe", func(t *testing.T) {
		pull := m.PlugStick("1-1", "0001", 3)
		applyExample(t, m.Cluster, recipesPage)
		awaitZigbee(t, m, 3)
		pull()
		t.Cleanup(m.PlugStick("1-1", "0001", 4))
		awaitZigbee(t, m, 4)
	})

	t.Run("claim", func(t *testing.T) {
		m.PlugStick("1-2", "0000", 5)
		m.PlugStick("1-1", "0001", 6)
		applyExample(t, m.Cluster, "../../docs/dra.md")
		eventually(t, func() error {
			got, err := m.Shell(t.Context(), cluster.NewPod("stick"), "stat -c 'user %u, ttyUSB%T' /dev/stick")
			if want := "user 1000, ttyUSB6\n"; err == nil && got != want {
				return fmt.Errorf("the pod has %q, want %q", got, want)
			}
			return err
		})
	})
}

// applyExample applies the first example on a page. When the test ends it deletes that, and waits for its pods to go.
func applyExample(t *testing.T, c *cluster.Cluster, page string) {
	t.Helper()
	example := manual.Read(t, page).Examples()[0].YAML
	testenv.Require(t, c.Apply(t.Context(), example))
	t.Cleanup(func() { testenv.Require(t, c.Delete(context.Background(), example, "--cascade=foreground")) })
}

// awaitZigbee waits until the recipe's only pod has the stick that is ttyUSB<tty> on the host.
func awaitZigbee(t *testing.T, m *cluster.Machine, tty uint32) {
	t.Helper()
	eventually(t, func() error {
		var pods corev1.PodList
		if err := m.Client.List(t.Context(), &pods, client.MatchingLabels{"app": "zigbee"}); err != nil {
			return err
		} else if len(pods.Items) != 1 {
			return fmt.Errorf("there are %d pods", len(pods.Items))
		}
		return hasStick(m, &pods.Items[0], tty)
	})
}
