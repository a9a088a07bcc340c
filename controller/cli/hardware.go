package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/text"
)

// hardwareRow is one item of the hardware command's output: a USB device, PCI function or disk, together with its node,
// the policies that serve it, and the pods that hold it.
type hardwareRow struct {
	Node string `json:"node"`
	*v1alpha1.Hardware
	Policies []string          `json:"policies,omitempty"`
	Holders  []v1alpha1.Holder `json:"holders,omitempty"`
	// Gone is true, under --watch, when the hardware has been unplugged.
	Gone bool `json:"gone,omitempty"`
}

const hardwareHelp = `List the nodes' USB devices, PCI functions and disks, whether or not a policy serves them.

Hubs and the chipset are left out. Names come from the hardware and from the host's udev. -o wide adds each
one's place and device files.`

func (a *app) hardwareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "hardware [NODE]",
		Short:             "List the nodes' USB devices, PCI functions and disks, whether or not a policy serves them",
		Long:              hardwareHelp,
		Example:           "  kubectl nodefit hardware --unused\n  kubectl nodefit hardware worker-1 --watch",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.complete(nodeKind),
	}
	output := addOutputFlag(cmd)
	unused := cmd.Flags().Bool("unused", false, "Only what no pod holds and the host does not need")
	watch := cmd.Flags().BoolP("watch", "w", false, "Go on, with a row for each change")
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		list := hardwareList{app: a, output: output, onlyUnused: *unused, byNode: map[string][]hardwareRow{}}
		if err := a.eachDeviceReport(ctx, c, args, list.add); err != nil {
			return err
		}
		if err := list.print(*watch); err != nil {
			return err
		}
		if !*watch {
			return nil
		}
		return list.watch(ctx, c, args)
	})
	return cmd
}

// hardwareList collects the rows of one run of the command, and prints them. Its methods for --watch are in hardwarewatch.go.
type hardwareList struct {
	app    *app
	output *format
	// onlyUnused is the value of --unused.
	onlyUnused bool
	byNode     map[string][]hardwareRow
	// widths keeps the columns' widths, so that later rows line up. It is nil until the heading is printed.
	widths []int
}

func (l *hardwareList) add(report *v1alpha1.NodeDevices) { l.byNode[report.Name] = hardwareIn(report) }

// shows reports whether a row passes the --unused filter.
func (l *hardwareList) shows(h *hardwareRow) bool {
	if !l.onlyUnused {
		return true
	}
	isOnlyACordon := h.Bus == "" // An entry with no bus is in the report only because it has a cordon.
	hostNeedsIt := h.HostUse != ""
	return !isOnlyACordon && len(h.Holders) == 0 && !hostNeedsIt
}

// print writes what has been added so far. If watching, it uses a form to which more rows can be added.
func (l *hardwareList) print(watching bool) error {
	total := 0
	for _, all := range l.byNode {
		total += len(all)
	}
	found := make([]hardwareRow, 0, total)
	for _, node := range slices.SortedFunc(maps.Keys(l.byNode), text.CompareNatural) {
		for _, h := range l.byNode[node] {
			if l.shows(&h) {
				found = append(found, h)
			}
		}
	}
	if watching {
		return l.printMore(found)
	}
	return printList(l.app, l.output, found, func(p *page) {
		if len(found) == 0 {
			fmt.Fprintln(l.app.stderr, "No hardware found.")
			return
		}
		l.extendTable(p, found)
	})
}

// hardwareIn returns a row for each piece of hardware in a report. The report says only which devices a piece is part of,
// so the policies and holders are looked up through those devices.
func hardwareIn(report *v1alpha1.NodeDevices) (all []hardwareRow) {
	policies := map[string]string{} // by resource name
	holders := map[v1alpha1.DeviceReference][]v1alpha1.Holder{}
	for _, r := range slices.Concat(report.Status.Resources, report.Status.Withdrawn) {
		policies[r.Name] = r.Policy
		for _, d := range r.Devices {
			holders[v1alpha1.DeviceReference{Resource: r.Name, ID: d.ID}] = d.Holders
		}
	}
	all = make([]hardwareRow, 0, len(report.Status.Hardware))
	for i := range report.Status.Hardware {
		item := &report.Status.Hardware[i]
		h := hardwareRow{Node: report.Name, Hardware: item}
		for _, ref := range item.Devices {
			h.Policies = append(h.Policies, policies[ref.Resource])
			h.Holders = append(h.Holders, holders[ref]...)
		}
		h.Policies = slices.Compact(h.Policies)
		all = append(all, h)
	}
	return all
}

func hardwareHeading(p *page) []string {
	heading := []string{"NODE", "DEVICE", "NAME", "PRODUCT", "SERIAL", "DRIVER", "POLICY", "HOLDERS", "STATE"}
	if p.wide {
		heading = append(heading, "PLACE", "FILES")
	}
	return heading
}

func (h *hardwareRow) cells(p *page) []string {
	product := strings.Trim(h.Vendor+":"+h.Product, ":")
	cells := []string{
		h.Node, h.ID, h.Name, product, h.Serial, strings.Join(h.Drivers, ","),
		strings.Join(h.Policies, ","), p.holders(h.Holders), h.state(),
	}
	if p.wide {
		cells = append(cells, h.Place, strings.Join(h.Files, ", "))
	}
	return cells
}

func (h *hardwareRow) state() string {
	switch {
	case h.Gone:
		return "Gone"
	case h.Cordon != "":
		return "Cordoned: " + h.Cordon
	case h.HostUse != "":
		return "Host: " + h.HostUse
	case len(h.Holders) > 0:
		return "Held"
	case len(h.Policies) > 0:
		return "Served"
	}
	return "Not served"
}

func (h *hardwareRow) colour() colour {
	if h.Gone || h.Cordon != "" {
		return notable
	}
	return plain
}
