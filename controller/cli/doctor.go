package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/controller/cli/internal/doctor"
	"github.com/nodefit/nodefit/internal/version"
)

const doctorHelp = `Find what is wrong with the installation, and say how to fix it. Its checks are:

  - crds, controller, node-pods: parts that are missing or not ready, and why; a bad config file; the
    noPublish setting, which stops the controller's writes; kubelets that have stopped reporting.
  - versions: pods or a CLI of another release; kubelets before 1.30.
  - reports: a node's NodeFeature or NodeDevices that is missing or out of date; resources that are not
    registered with the kubelet; nodes that cannot tell which pods hold their devices; what nodes could not
    read.
  - policies, rules, agents, setups: objects that are invalid, refused or not ready; removals that the
    controller holds back because they would affect too many nodes (the "brake").
  - webhook: missing objects, or a bad certificate. It does not test the network.
  - other-plugins, nfd: another device plugin that serves one of nodefit's resources; NFD writing what
    nodefit does.
  - cdi: nodes that refuse a policy because their runtime has CDI off.
  - pods: pods that hold a resource under another plugin's IDs, were given the same share of a device, failed
    admission, or wait at a scheduling gate with no controller to lift it.

It only reads, but needs to list Nodes and all pods, and to get the webhook's Secret. A check that lacks the
permission to read what it needs is unknown. The exit code is 1 for unknown or error, and 0 for a warning.`

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with the installation, and say how to fix it",
		Long:  doctorHelp,
		Args:  cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, _ []string) error {
		install, err := a.installation(ctx, c)
		if err != nil {
			return err
		}
		install.ClientVersion = version.String()
		done := a.progress("Reading the cluster")
		checks, err := doctor.Run(ctx, c, c.clients, *install)
		done()
		if err != nil {
			return err
		}
		if err := a.print(output, checks, func(p *page) { describeChecks(p, checks) }); err != nil {
			return err
		}
		var failed []string
		for _, check := range checks {
			if check.Status == doctor.Error || check.Status == doctor.Unknown {
				failed = append(failed, check.Name)
			}
		}
		if len(failed) > 0 {
			return fmt.Errorf("did not pass: %s", strings.Join(failed, ", "))
		}
		return nil
	})
	return cmd
}

// maxFindings is how many findings of one check are shown without -o wide.
const maxFindings = 10

func describeChecks(p *page, checks []doctor.Check) {
	colours := map[doctor.Status]colour{doctor.OK: good, doctor.Warning: notable, doctor.Unknown: notable, doctor.Error: bad}
	for _, check := range checks {
		if len(check.Findings) == 0 {
			p.line(colours[check.Status], "%s: %s", check.Name, check.Status)
		}
		for n, f := range check.Findings {
			if n == maxFindings && !p.wide {
				p.line(colours[check.Status], "%s: %d more, which -o wide shows", check.Name, len(check.Findings)-maxFindings)
				break
			}
			p.line(colours[f.Status], "%s: %s: %s", check.Name, f.Status, f.Problem)
			if len(f.Where) > 0 {
				p.line(plain, "  Where: %s", p.shortList(f.Where))
			}
			p.line(plain, "  Fix: %s", f.Fix)
		}
	}
}
