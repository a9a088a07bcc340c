package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file has what the imports of all device plugins share: each finds the old plugin's resources, and adds a DevicePolicy for each.

// maxPolicies is the most policies that a node can serve.
const maxPolicies = 256

// Policy is a DevicePolicy to apply.
type Policy = Manifest[policy.Spec]

// Devices are the objects that take a device plugin's place.
type Devices struct {
	HostSetups []HostSetup
	Policies   []Policy
}

// A deviceImport turns a device plugin's resources into policies. The importer reads the user's files, and collects what to tell the user:
// refuse and fail make the import fail, noteLoss marks what is left out or needs an edit, and noteDifference what merely works differently.
type deviceImport struct {
	importer
	policies   []Policy
	hostSetups []HostSetup
	// userDomain is the value of --domain, which replaces the domain in the old plugin's resource names. It may be empty.
	userDomain string
	// currentSelector selects the nodes of the container or pool that is being converted. add gives it to each new policy.
	currentSelector *policy.Selector
}

func newDeviceImport(documents []*yamlfile.Document, domain string) deviceImport {
	return deviceImport{importer: importer{inputs: newInputs(documents)}, userDomain: domain}
}

// run finds each instance of the old plugin p, which is a container with its config file, and calls convert for it.
// It returns all the objects that have been added.
func (m *deviceImport) run(p *program, convert func(programInstance)) (Devices, []Note, error) {
	for _, instance := range m.instances(p) {
		m.currentSelector = m.nodeSelector(&instance.container)
		convert(instance)
	}
	m.noteUnread(p.names[0], p.names) // Point out each setting that was not converted. The first of the names is the one for messages.
	if !m.hasFailed() && len(m.policies) == 0 {
		m.fail(fmt.Errorf("found no resource of %s to import: give its config file, ConfigMap, DaemonSet, HelmRelease or Application", p.names[0]))
	}
	if err := m.err(); err != nil {
		return Devices{}, m.notes, err
	}
	return Devices{m.hostSetups, m.policies}, m.notes, nil
}

// add adds the policy for a resource, unless an earlier policy is identical. at is where the old tool defines the resource.
func (m *deviceImport) add(at location, spec policy.Spec) {
	spec.NodeSelector = m.currentSelector
	redefined := false
	for i := range m.policies {
		earlier := &m.policies[i].Spec
		if reflect.DeepEqual(earlier, &spec) {
			return
		}
		if earlier.ResourceName == spec.ResourceName && surelyOverlap(earlier.NodeSelector, spec.NodeSelector) {
			redefined = true
		}
	}
	if redefined {
		m.noteLoss(at, "%s is defined twice, differently: give its policies nodeSelectors that do not overlap", spec.ResourceName)
	}
	// Search the spec as JSON, to find a variable in any of its fields.
	data, err := json.Marshal(spec)
	m.fail(err)
	if variable := unexpanded.Find(data); variable != nil {
		m.noteLoss(at, "%.64s is not expanded: put its value in the policy", variable)
	}
	name := freeName(path.Base(spec.ResourceName), m.policies)
	for _, fault := range policy.Validate(name, &spec) {
		m.refuse(at, "its DevicePolicy would be invalid: %v", fault)
	}
	m.policies = append(m.policies, Policy{v1alpha1.GroupVersion.String(), "DevicePolicy", Metadata{name}, spec})
}

// surelyOverlap reports whether two selectors are equal, or one is nil and so selects every node. Other pairs may overlap too.
func surelyOverlap(a, b *policy.Selector) bool {
	return a == nil || b == nil || reflect.DeepEqual(a, b)
}

// decodeConfig decodes the config file of a program that needs one, and reports whether it could.
func (m *deviceImport) decodeConfig(instance programInstance, into any) bool {
	if instance.config == nil {
		m.noteDifference(instance.container.at, "is skipped: its config file is not among the files")
		return false
	}
	err := m.decode(instance.config, into)
	m.fail(err)
	return err == nil
}

// noteCDIFlag tells the user that the old plugin's boolean flag -use-cdi has no counterpart.
func (m *deviceImport) noteCDIFlag(instance programInstance) {
	if cdi := lastOf(instance.container.flagValues("use-cdi", true)); cdi.value == "true" {
		m.noteDifference(cdi.at, "is not needed: CDI is used where the runtime has it on")
	}
}

// shares converts an old plugin's count, the number of times that it lists one device, to a policy's shares. shares is nil for the
// default of one. offered is false if the plugin lists nothing.
func (m *deviceImport) shares(at location, count int32) (shares *int32, offered bool) {
	switch {
	case count < 0:
		m.refuse(at, "may not be negative")
		return nil, false
	case count == 0:
		m.noteDifference(at, "is 0 or missing, so the plugin offers nothing, and no policy is printed")
		return nil, false
	case count == 1:
		return nil, true
	}
	return new(m.limitShares(at, count)), true
}

func (m *deviceImport) limitShares(at location, count int32) int32 {
	if count > policy.MaxShares {
		m.noteDifference(at, "becomes %d, the most shares that a device may have", policy.MaxShares)
	}
	return min(count, policy.MaxShares)
}

// domainOr returns the user's domain, or else the one that the old plugin was given.
func (m *deviceImport) domainOr(given setting) string {
	if m.userDomain != "" && given.value != "" && given.value != m.userDomain {
		m.noteDifference(given.at, "--domain replaces %s, so pods must ask for other names", given.value)
	}
	return cmp.Or(m.userDomain, given.value)
}

// nodeSelector returns a selector for the nodes that a container's pod runs on, or nil for all nodes.
func (m *deviceImport) nodeSelector(c *container) *policy.Selector {
	expressions, fits := affinityAsExpressions(c.pod.Affinity)
	if !fits {
		m.noteLoss(c.affinityAt, "a label selector cannot say this, so the policies select more nodes: narrow their nodeSelector")
	}
	if len(c.pod.NodeSelector) == 0 && len(expressions) == 0 {
		return nil
	}
	return &policy.Selector{MatchLabels: c.pod.NodeSelector, MatchExpressions: expressions}
}

// affinityAsExpressions converts a pod's required node affinity, and reports whether a label selector can say the same.
func affinityAsExpressions(affinity *corev1.Affinity) (expressions []policy.Requirement, fits bool) {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil, true
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return nil, true
	}
	terms := required.NodeSelectorTerms
	// Several terms are alternatives, which one label selector cannot express. Nor can it match fields, or compare numbers.
	if len(terms) != 1 || len(terms[0].MatchFields) > 0 {
		return nil, false
	}
	for _, r := range terms[0].MatchExpressions {
		if r.Operator == corev1.NodeSelectorOpGt || r.Operator == corev1.NodeSelectorOpLt {
			return nil, false
		}
		expressions = append(expressions, policy.Requirement{Key: r.Key, Operator: string(r.Operator), Values: r.Values})
	}
	return expressions, true
}

// unexpanded matches a variable that Flux, Kubernetes or Helm would have filled in: ${A}, $(A) or {{ .A }}.
var unexpanded = regexp.MustCompile(`\$\{[^}"]*\}|\$\([^)"]*\)|\{\{[^}]*\}\}`)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// freeName returns a valid name, like the wanted one, that none of the manifests has.
func freeName[Spec any](wanted string, taken []Manifest[Spec]) string {
	const longest = 58 // This leaves room for a numeric suffix.
	stem := notInNames.ReplaceAllString(strings.ToLower(wanted), "-")
	if len(stem) > longest {
		stem = stem[:longest]
	}
	stem = strings.Trim(stem, "-")
	if stem == "" {
		stem = "unnamed"
	}
	isTaken := map[string]bool{}
	for _, manifest := range taken {
		isTaken[manifest.Metadata.Name] = true
	}
	name := stem
	for n := 2; isTaken[name]; n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name
}
