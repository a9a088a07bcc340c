package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/cli"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// published is what NFD put on a Node.
type published struct {
	Labels, Annotations, ExtendedResources map[string]string
	Taints                                 []string // as key=value:Effect
}

func (p published) contents() contents {
	all := contents{}
	for kind, items := range map[string]map[string]string{"label ": p.Labels, "annotation ": p.Annotations, "resource ": p.ExtendedResources} {
		for key, value := range items {
			all[kind+key] = value
		}
	}
	for _, taint := range p.Taints {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		all["taint "+key+":"+effect] = value
	}
	return all
}

// ownSet is the conformance set in this repository. A set is a directory with rules/*.yaml, hosts.* (NodeFeature specs
// by node) and expected.* (what NFD publishes with taints on, by rule file and node), in YAML or JSON.
const ownSet = "testdata/conformance"

func TestConformance(t *testing.T) { testSet(t, ownSet) }

// TestConformanceWithAnOutsideSet is for other people's rules, with results recorded from NFD.
func TestConformanceWithAnOutsideSet(t *testing.T) {
	dir := os.Getenv("NODEFIT_CONFORMANCE")
	if dir == "" {
		t.Skip("NODEFIT_CONFORMANCE names no folder of recorded results")
	}
	testSet(t, dir)
}

func testSet(t *testing.T, dir string) {
	t.Parallel()
	hosts := documents[map[string]nfd.NodeFeatureSpec](t, glob(t, dir, "hosts.*")[0])[0]
	expected := documents[map[string]map[string]published](t, glob(t, dir, "expected.*")[0])[0]
	files := glob(t, dir, "rules/*.yaml")
	if len(files) != len(expected) {
		t.Fatalf("%d rule files and %d sets of results", len(files), len(expected))
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			newCluster(t).conforms(file, hosts, expected[filepath.Base(file)])
		})
	}
}

// conforms checks that the rules in file give each host the expected result, from the controller and in the CLI's plan.
func (c *cluster) conforms(file string, hosts map[string]nfd.NodeFeatureSpec, expected map[string]published) {
	for name, spec := range hosts {
		c.addNode(name, "")
		c.putReport(name, name, spec)
	}
	planned := c.plan(file)
	// The rules are sent as they were written, without passing through our types.
	for _, object := range documents[json.RawMessage](c.T, file) {
		var named metav1.PartialObjectMetadata
		c.must(json.Unmarshal(object, &named))
		c.put(rules, named.Name, object)
	}
	stop := c.start(passAll)
	check := func() {
		for name := range hosts {
			want, ok := expected[name]
			if !ok {
				c.Fatalf("no result is recorded for %s", name)
			}
			c.await(name, want.contents())
		}
	}
	check()
	c.settle("marker")
	stop()
	check() // The first check might have seen an intermediate state.
	for name := range hosts {
		c.await(name, planned(name))
	}
}

// glob returns the files in dir that match pattern, and fails the test if there are none.
func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(files) == 0 {
		t.Fatalf("no file in %s matches %s: %v", dir, pattern, err)
	}
	return files
}

// plan returns what kubectl nodefit plan predicts for each node. The Nodes must have no output on them yet.
func (c *cluster) plan(file string) func(node string) contents {
	c.Helper()
	config := filepath.Join(c.TempDir(), "config.yaml")
	c.must(os.WriteFile(config, []byte("enableTaints: true"), 0o600))
	var out bytes.Buffer
	args := []string{"plan", "-f", file, "-o=json", "--kubeconfig", c.server.Kubeconfig, "--nodefit-namespace=default", "--config", config}
	if err := cli.Reading(nil)(c.Context(), args, &out, c.Output()); out.Len() == 0 { // It also fails where some output is refused.
		c.Fatal(err)
	}
	var forecast struct {
		Nodes []struct {
			Name    string
			Changes []struct{ Kind, Name, New string }
		}
	}
	c.must(json.Unmarshal(out.Bytes(), &forecast))
	return func(node string) contents {
		all := contents{}
		for _, n := range forecast.Nodes {
			for _, change := range n.Changes {
				if change.Kind == "resource" {
					change.New = strconv.FormatInt(new(resource.MustParse(change.New)).Value(), 10)
				}
				if n.Name == node {
					all[change.Kind+" "+change.Name] = change.New
				}
			}
		}
		return all
	}
}

func documents[T any](t *testing.T, path string) []T {
	t.Helper()
	file, err := os.Open(path)
	testenv.Require(t, err)
	defer file.Close()
	var all []T
	for decoder := yaml.NewYAMLOrJSONDecoder(file, 4096); ; {
		var value *T
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return all
		case err != nil:
			t.Fatalf("%s: %v", path, err)
		case value != nil:
			all = append(all, *value)
		}
	}
}
