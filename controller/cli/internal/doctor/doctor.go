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

// test defines one check.
type test struct {
	name string
	run  func(*facts, *Check)
	// needs are the resources that the check must be able to read.
	needs []string
	// subject is the resource whose undecodable objects the check reports, if any.
	subject string
}

var tests = []test{
	{"crds", checkCRDs, nil, ""},
	{"controller", checkController, []string{deployments, pods}, ""},
	{"node-pods", checkNodePods, []string{daemonSets, nodes, pods}, ""},
	{"versions", checkVersions, []string{nodes, pods}, ""},
	{"reports", checkReports, []string{daemonSets, nodes, pods, nodeDevices, nodeFeatures, policies}, nodeDevices},
	{"policies", checkPolicies, []string{nodes, nodeDevices, policies}, policies},
	{"rules", checkRules, []string{rules, configMaps}, rules},
	{"agents", checkAgents, []string{agents}, agents},
	{"webhook", checkWebhook, []string{deployments, agents, webhooks, secrets, services}, ""},
	{"other-plugins", checkOtherPlugins, []string{nodes, pods, nodeDevices}, ""},
	{"cdi", checkCDI, []string{nodes, pods, nodeDevices}, ""},
	{"pods", checkPods, []string{nodes, pods, nodeDevices}, ""},
	{"nfd", checkNFD, []string{pods}, ""},
	{"setups", checkSetups, []string{deployments, nodes, pods, nodeDevices, setups}, setups},
}

// Run runs every check whose inputs can be read. It returns an error only if the API server fails.
func Run(ctx context.Context, c client.Reader, clients fleet.Clients, target Target) ([]Check, error) {
	f, err := read(ctx, c, clients, target, time.Now())
	if err != nil {
		return nil, err
	}
	var all []Check
	for _, t := range tests {
		all = append(all, t.check(f))
	}
	return all, nil
}

func (t test) check(f *facts) Check {
	c := Check{Name: t.name, Status: OK}
	for _, resource := range t.needs {
		if why, isUnreadable := f.unreadable[resource]; isUnreadable {
			c.Status = Unknown
			c.Findings = append(c.Findings, why)
		}
	}
	if c.Status == Unknown {
		return c
	}
	for _, fault := range f.faults[t.subject] {
		c.add(Error, "", "Edit it. Until then what it gave the nodes stays as it is.", "%s", fault)
	}
	t.run(f, &c)
	for i, finding := range c.Findings {
		slices.SortFunc(finding.Where, text.CompareNatural)
		c.Findings[i].Where = slices.Compact(finding.Where)
	}
	return c
}

// add records a problem at where, which may be empty. Equal problems are merged into one finding.
func (c *Check) add(status Status, where, fix, format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	i := slices.IndexFunc(c.Findings, func(f Finding) bool { return f.Problem == problem && f.Status == status })
	if i < 0 {
		i = len(c.Findings)
		c.Findings = append(c.Findings, Finding{Status: status, Problem: problem, Fix: fix})
	}
	if where != "" {
		c.Findings[i].Where = append(c.Findings[i].Where, where)
	}
	if c.Status != Error {
		c.Status = status
	}
}
