// Package doctor finds what is wrong with an installation, and says how to fix it. It reads the
// cluster once, and writes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/text"
)

// Target is the installation to check, as described by its controller's flags and config file.
type Target struct {
	fleet.Install
	// Controller is nil if none was found.
	Controller *appsv1.Deployment
	// Config is the default config if the file is invalid. BadConfig is then the error.
	Config    *config.Config
	BadConfig error
	// Webhook is nil if it is off.
	Webhook *fleet.WebhookOptions
	// ClientVersion is the version of kubectl-nodefit.
	ClientVersion string
}

// Status is the outcome of a check.
type Status string

// The statuses. A finding is a Warning or an Error.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Error   Status = "error"
	// Unknown is for a check that could not read all that it needs.
	Unknown Status = "unknown"
)

// Check is the result of one check.
type Check struct {
	Name string `json:"name"`
	// Status is the status of the worst finding.
	Status   Status    `json:"status"`
	Findings []Finding `json:"findings,omitempty"`
}

// Finding is one problem, with all the places where it occurs.
type Finding struct {
	Status  Status `json:"status"`
	Problem string `json:"problem"`
	// Where names nodes, or pods as <namespace>/<name>.
	Where []string `json:"where,omitempty"`
	Fix   string   `json:"fix"`
}

// A checkDefinition says how to run one check.
type checkDefinition struct {
	name string
	// run looks at what was read from the cluster, and adds its findings to the Check.
	run func(*facts, *Check)
	// needs are the API resources that the user must be able to read. If one cannot be read, the check's status is Unknown.
	needs []string
	// subject is the API resource that the check is about, if any. The check reports each object of it that cannot be decoded.
	subject string
}

var allChecks = []checkDefinition{
	{name: "crds", run: checkCRDs},
	{name: "controller", run: checkController, needs: []string{deployments, pods}},
	{name: "node-pods", run: checkNodePods, needs: []string{daemonSets, nodes, pods}},
	{name: "versions", run: checkVersions, needs: []string{nodes, pods}},
	{name: "reports", run: checkReports, needs: []string{daemonSets, nodes, pods, nodeDevices, nodeFeatures, policies}, subject: nodeDevices},
	{name: "policies", run: checkPolicies, needs: []string{nodes, nodeDevices, policies}, subject: policies},
	{name: "rules", run: checkRules, needs: []string{rules, configMaps}, subject: rules},
	{name: "agents", run: checkAgents, needs: []string{agents}, subject: agents},
	{name: "webhook", run: checkWebhook, needs: []string{deployments, agents, webhooks, secrets, services}},
	{name: "other-plugins", run: checkOtherPlugins, needs: []string{nodes, pods, nodeDevices}},
	{name: "cdi", run: checkCDI, needs: []string{nodes, pods, nodeDevices}},
	{name: "pods", run: checkPods, needs: []string{nodes, pods, nodeDevices}},
	{name: "nfd", run: checkNFD, needs: []string{pods}},
	{name: "setups", run: checkSetups, needs: []string{deployments, nodes, pods, nodeDevices, setups}, subject: setups},
}

// Run runs every check whose inputs can be read. It returns an error only if the API server fails.
func Run(ctx context.Context, c client.Reader, clients fleet.Clients, target Target) ([]Check, error) {
	f, err := read(ctx, c, clients, target, time.Now())
	if err != nil {
		return nil, err
	}
	var all []Check
	for _, definition := range allChecks {
		all = append(all, definition.check(f))
	}
	return all, nil
}

func (d checkDefinition) check(f *facts) Check {
	c := Check{Name: d.name, Status: OK}
	for _, resource := range d.needs {
		if why, isUnreadable := f.unreadable[resource]; isUnreadable {
			c.Status = Unknown
			c.Findings = append(c.Findings, why)
		}
	}
	if c.Status == Unknown {
		return c
	}
	for _, fault := range f.decodeErrors[d.subject] {
		c.add(Error, "", "%s", fault).withFix("Edit it. Until then what it gave the nodes stays as it is.")
	}
	d.run(f, &c)
	for i, finding := range c.Findings {
		slices.SortFunc(finding.Where, text.CompareNatural)
		c.Findings[i].Where = slices.Compact(finding.Where)
	}
	return c
}

// add records a problem on a node or a pod. where is empty if the problem is on neither.
// Equal problems are merged into one finding. The caller must call withFix on the result.
func (c *Check) add(status Status, where, format string, args ...any) *Finding {
	problem := fmt.Sprintf(format, args...)
	i := slices.IndexFunc(c.Findings, func(f Finding) bool { return f.Problem == problem && f.Status == status })
	if i < 0 {
		i = len(c.Findings)
		c.Findings = append(c.Findings, Finding{Status: status, Problem: problem})
	}
	if where != "" {
		c.Findings[i].Where = append(c.Findings[i].Where, where)
	}
	if c.Status != Error { // Keep the worst status. The new one is a Warning or an Error, so only an Error can be worse.
		c.Status = status
	}
	return &c.Findings[i]
}

// withFix says how to fix a finding. A problem that was added for several places keeps the fix for the first place.
func (f *Finding) withFix(fix string) {
	if f.Fix == "" {
		f.Fix = fix
	}
}
