package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	requestTimeout = 5 * time.Second

	resourcePrefix = "nodefit.io/"
	rulePrefix     = "soak.example.com/"
	foreignLabel   = rulePrefix + "foreign" // somebody else's, among the rules' own
)

// config is what the administrator has last asked for.
type config struct {
	pools [2]pool
	// Each edit replaces the policy of sharedFile with one of the next name.
	sharedEdition, shares int
	rules                 [3]rule
	agentWanted           bool
}

// A rule gives the node a label, annotation, taint and resource while a stick is plugged in. Without a value, there is none.
type rule struct {
	key   string
	value int
	stick stick
}

func (c *config) sharedPolicy() string { return fmt.Sprint("shared-", c.sharedEdition) }

// request makes one call to the API server. It does not wait for one that is down, which would hold up the other faults.
func (s *soak) request(call func(context.Context) error) error {
	if _, down := s.down.Load(string(cluster.APIServer)); down {
		return errors.New("the API server is down")
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), requestTimeout)
	defer cancel()
	return call(ctx)
}

// write applies a manifest, or deletes its object.
func (s *soak) write(present bool, format string, args ...any) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), object); err != nil {
		s.t.Fatal(err)
	}
	return s.request(func(ctx context.Context) error {
		if !present {
			return client.IgnoreNotFound(s.Client.Delete(ctx, object))
		}
		return s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("soak"))
	})
}

func (s *soak) writePolicy(present bool, name, spec string, args ...any) error {
	return s.write(present, `{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: %s}, spec: {%s}}`, name, fmt.Sprintf(spec, args...))
}

// terms returns the fields of a policy that give it a resource and shares, and that tell a witness what it has.
func terms(resource string, shares int) string {
	return fmt.Sprintf(`resourceName: %s, shares: %d, env: {%s: %[1]s, %[4]s: "%[2]d"}, deviceEnv: {%[5]s: %[6]s}`,
		resourceOf(resource), shares, resourceVariable, sharesVariable, deviceVariable, policy.FactID)
}

func (s *soak) writeShared() error {
	for s.retired < s.sharedEdition {
		if err := s.writePolicy(false, fmt.Sprint("shared-", s.retired), ""); err != nil {
			return err
		}
		s.retired++
	}
	return s.writePolicy(true, s.sharedPolicy(), `devices: [{paths: [{path: %s, containerPath: %s}]}], %s`,
		sharedFile, stickPath, terms(s.sharedPolicy(), s.shares))
}

func (s *soak) writeRule(i int) error {
	r := s.rules[i]
	return s.write(r.value > 0, `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: rule-%d}
spec:
  rules:
  - name: stick
    matchFeatures: [{feature: usb.device, matchExpressions: {device: {op: In, value: [%q]}}}]
    labels: {%[3]q: "%[4]d"}
    annotations: {%[3]q: "%[4]d"}
    extendedResources: {%[3]q: "%[4]d"}
    taints: [{key: %[3]q, value: "%[4]d", effect: PreferNoSchedule}]`, i, r.stick.product(), r.key, r.value)
}

func (s *soak) writeAgent() error {
	return s.write(true, `
apiVersion: nodefit.io/v1alpha1
kind: NodeAgent
metadata: {name: tracer}
spec:
  daemonSet: {namespace: default, name: tracer}
  nodes: [{selector: {matchLabels: {%s: "%t"}}}]
  workloads: {podSelector: {matchLabels: {traced: "true"}}}`, foreignLabel, s.agentWanted)
}

// writeConfig writes all of the config. That changes only what an edit could not, and brings deleted pools back.
func (s *soak) writeConfig() error {
	errs := []error{
		s.writePool(true, &hub), s.writeShared(), s.writeAgent(),
	}
	for i := range s.pools {
		errs = append(errs, s.writePool(true, &s.pools[i]))
	}
	for i := range s.rules {
		errs = append(errs, s.writeRule(i))
	}
	return errors.Join(errs...)
}

// inline returns a value as it is written within a manifest.
func (s *soak) inline(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		s.t.Fatal(err)
	}
	return text
}

func (s *soak) replaceShared(r *rand.Rand) error {
	s.sharedEdition, s.shares = s.retired+1, 2+r.IntN(2)
	return s.writeShared()
}

func (s *soak) editRule(r *rand.Rand) error {
	i := r.IntN(len(s.rules))
	s.rules[i] = rule{key: fmt.Sprintf("%srule-%d-%d", rulePrefix, i, r.IntN(3)), value: r.IntN(5), stick: anyStick(r)}
	return s.writeRule(i)
}

func (s *soak) editAgent(r *rand.Rand) error {
	s.agentWanted = r.IntN(3) > 0
	return s.writeAgent()
}

func resourceOf(name string) corev1.ResourceName {
	return corev1.ResourceName(resourcePrefix + name)
}
