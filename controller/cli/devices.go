package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/text"
)

// deviceRow is one item of the devices command's output: a device, together with its node and resource.
type deviceRow struct {
	Node         string `json:"node"`
	Resource     string `json:"resource"`
	Policy       string `json:"policy"`
	Registered   bool   `json:"registered"`
	HoldersKnown bool   `json:"holdersKnown"`
	// Withdrawn is true for a held device of a resource that no policy serves any more.
	Withdrawn bool `json:"withdrawn,omitempty"`
	*v1alpha1.Device
}

const devicesHelp = `List devices, with their health and the pods that hold them.

USED counts shares, and has a ? while the container runtime does not say who holds them. Given a node, it also
says what that node left out or refused, and why. -o wide adds containers, claims, the policy, NUMA nodes, and
each file with its group and mode.`

func (a *app) devicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "devices [NODE]",
		Short:             "List devices, with their health and the pods that hold them",
		Long:              devicesHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.complete(nodeKind),
	}
	output := addOutputFlag(cmd)
	resource := cmd.Flags().String("resource", "", "Only the devices of this resource or policy")
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		reports, err := a.deviceReports(ctx, c, args)
		if err != nil {
			return err
		}
		found := []deviceRow{}
		for _, report := range reports {
			found = append(found, devicesIn(report, *resource)...)
			if len(args) > 0 {
				a.warnOfOmissions(report, *resource)
			}
		}
		return printList(a, output, found, func(p *page) {
			if len(found) == 0 {
				fmt.Fprintln(a.stderr, "No devices found.")
				return
			}
			describeDevices(p, found)
		})
	})
	return cmd
}

// deviceReports returns the NodeDevices of the named node or, with no name, of all nodes in natural order (node-2 before node-10).
// It drops each report's list of hardware, which this command does not show.
func (a *app) deviceReports(ctx context.Context, c *cluster, names []string) (reports []*v1alpha1.NodeDevices, err error) {
	err = a.eachDeviceReport(ctx, c, names, func(report *v1alpha1.NodeDevices) {
		report.ManagedFields, report.Status.Hardware = nil, nil
		reports = append(reports, report)
	})
	slices.SortFunc(reports, func(a, b *v1alpha1.NodeDevices) int { return text.CompareNatural(a.Name, b.Name) })
	return reports, err
}

// eachDeviceReport visits the report of the named node or, with no name, of all nodes.
func (a *app) eachDeviceReport(ctx context.Context, c *cluster, names []string, visit func(*v1alpha1.NodeDevices)) error {
	if len(names) == 0 {
		defer a.progress("Reading reports")()
		return fleet.Each(ctx, c.ours("nodedevices"), visit)
	}
	var report v1alpha1.NodeDevices
	if err := c.reportOf(ctx, names[0], "NodeDevices", &report); err != nil {
		return err
	}
	visit(&report)
	return nil
}

// isSelected reports whether a resource passes the --resource filter. The filter is empty, or names a resource or a policy.
func isSelected(r *v1alpha1.Resource, filter string) bool {
	return filter == "" || filter == r.Name || filter == r.Policy
}

// devicesIn returns the devices of a report's selected resources: first those that are served, then those that are withdrawn.
func devicesIn(report *v1alpha1.NodeDevices, filter string) (found []deviceRow) {
	add := func(resources []v1alpha1.Resource, withdrawn bool) {
		for _, r := range resources {
			if !isSelected(&r, filter) {
				continue
			}
			for i := range r.Devices {
				found = append(found, deviceRow{
					Node: report.Name, Resource: r.Name, Policy: r.Policy, Registered: r.Registered,
					HoldersKnown: report.Status.HoldersKnown, Withdrawn: withdrawn, Device: &r.Devices[i],
				})
			}
		}
	}
	add(report.Status.Resources, false)
	add(report.Status.Withdrawn, true)
	return found
}

// warnOfOmissions prints what a node has left out of the selected resources, and each policy that it has refused.
func (a *app) warnOfOmissions(report *v1alpha1.NodeDevices, filter string) {
	for _, r := range slices.Concat(report.Status.Resources, report.Status.Withdrawn) {
		if !isSelected(&r, filter) {
			continue
		}
		for _, note := range r.Notes {
			a.warn("%s: %s", r.Name, note)
		}
	}
	for _, r := range report.Status.Refusals {
		a.warn("%s was refused: %s", cmp.Or(r.File, r.Policy), r.Reason)
	}
}

func describeDevices(p *page, all []deviceRow) {
	heading := []string{"NODE", "RESOURCE", "DEVICE", "USED", "HOLDERS", "HEALTH", "NAME"}
	if p.wide {
		heading = append(heading, "LOSSES", "POLICY", "NUMA", "FILES")
	}
	p.row(plain, heading...)
	for _, d := range all {
		tint, health := d.health()
		cells := []string{d.Node, d.Resource, d.ID, d.used(), p.holders(d.Holders), health, d.Name}
		if p.wide {
			cells = append(cells, strconv.FormatInt(d.Losses, 10), d.Policy, d.numaNodes(), d.files())
		}
		p.row(tint, cells...)
	}
}

// used says how many of the device's shares are held.
func (d *deviceRow) used() string {
	if !d.HoldersKnown {
		return fmt.Sprintf("?/%d", d.Shares)
	}
	var held int32
	for _, h := range d.Holders {
		held += h.Shares
	}
	return fmt.Sprintf("%d/%d", held, d.Shares)
}

func (d *deviceRow) numaNodes() string {
	var ids []string
	for _, id := range d.NUMA {
		ids = append(ids, strconv.Itoa(int(id)))
	}
	return strings.Join(ids, ",")
}

func (d *deviceRow) files() string {
	var files []string
	for _, file := range d.Nodes { // The API calls device files "nodes".
		path := file.HostPath
		if file.ContainerPath != file.HostPath {
			path += " as " + file.ContainerPath
		}
		files = append(files, fmt.Sprintf("%s (group %d, mode %s)", path, file.Group, file.Mode))
	}
	return strings.Join(files, ", ")
}

// holders returns a table's cell that names holders.
func (p *page) holders(all []v1alpha1.Holder) string {
	var names []string
	for _, h := range all {
		names = append(names, describeHolder(&h, p.wide))
	}
	return p.shortList(slices.Compact(names)) // A pod has a holder for each of its containers, so its name may repeat.
}

func describeHolder(h *v1alpha1.Holder, wide bool) string {
	name := h.Namespace + "/" + h.Pod
	if h.Pod == "" { // The pod's name comes from the container runtime, which may not have given it.
		name = string(h.PodUID)
	}
	if wide && h.Container != "" {
		name += "/" + h.Container
	}
	if wide && h.Claim != "" {
		name += " (claim " + h.Claim + ")"
	}
	if h.Broken != nil {
		name += " (" + string(h.Broken.Reason) + ")"
	}
	return name
}

func (d *deviceRow) health() (colour, string) {
	switch {
	case d.Reassigned != nil:
		return bad, "Reassigned: a holder has a device number that now belongs to " + d.Reassigned.To
	case d.Withdrawn:
		return notable, "Withdrawn: kept until its holders have gone"
	case d.Cordoned: // It is unhealthy on purpose, so it gets a milder colour. Reason says that it is cordoned.
		return notable, "Unhealthy: " + d.Reason
	case !d.Healthy:
		return bad, "Unhealthy: " + d.Reason
	case d.Conflict:
		return bad, "Conflict: two pods have one share"
	case !d.Registered:
		return notable, "Not registered with the kubelet"
	}
	return plain, "Healthy"
}
