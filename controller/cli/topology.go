package cli

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const topologyHelp = `Show a node's NUMA zones, and how much of each is held.

The bar shows what is assigned to containers, not load. -o wide adds the distances between zones.`

func (a *app) topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "topology NODE",
		Short:             "Show a node's NUMA zones, and how much of each is held",
		Long:              topologyHelp,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.complete(nodeKind),
	}
	output := addOutputFlag(cmd)
	cmd.RunE = a.withCluster(func(ctx context.Context, c *cluster, args []string) error {
		const kind = "NodeResourceTopology"
		var topology nrt.NodeResourceTopology
		if err := c.reportOf(ctx, args[0], kind, &topology); err != nil {
			return err
		}
		topology.ManagedFields = nil
		topology.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind(kind))
		return a.print(output, &topology, func(p *page) { describeTopology(p, &topology) })
	})
	return cmd
}

// describeTopology prints the kubelet's topology settings, and a table with a row for each resource of each NUMA zone. The first
// argument of each line or row, such as plain or notable, is its colour.
func describeTopology(p *page, topology *nrt.NodeResourceTopology) {
	settings := map[string]string{}
	for _, attribute := range topology.Attributes {
		settings[attribute.Name] = attribute.Value
	}
	if policy := settings["topologyManagerPolicy"]; policy != "" {
		p.line(plain, "Topology manager: %s, with scope %s", policy, settings["topologyManagerScope"])
	} else {
		p.line(notable, "Topology manager: unknown, so the scheduler does not filter this node by topology")
	}

	p.line(plain, "")
	p.row(plain, "ZONE", "RESOURCE", "CAPACITY", "ALLOCATABLE", "AVAILABLE", "HELD")
	for _, zone := range topology.Zones {
		for _, r := range zone.Resources {
			tint, bar := usageBar(r.Allocatable.AsApproximateFloat64(), r.Available.AsApproximateFloat64())
			p.row(tint, zone.Name, r.Name,
				roundAmount(r.Name, r.Capacity), roundAmount(r.Name, r.Allocatable), roundAmount(r.Name, r.Available), bar)
		}
	}
	if p.wide {
		p.line(plain, "")
		p.row(plain, "ZONE", "DISTANCES")
		for _, zone := range topology.Zones {
			var costs []string
			for _, cost := range zone.Costs {
				costs = append(costs, fmt.Sprintf("%s=%d", cost.Name, cost.Value))
			}
			p.row(plain, zone.Name, strings.Join(costs, " "))
		}
	}
}

// usageBar draws how much of a resource is held, as in "[#####...............] 25%". It also returns the colour for the row, which
// stands out if all of the resource is held.
func usageBar(allocatable, available float64) (colour, string) {
	const width = 20
	if allocatable <= 0 {
		return plain, ""
	}
	held := min(max(1-available/allocatable, 0), 1) // a fraction from 0 to 1
	filled, percent := partOf(held, width), partOf(held, 100)
	bar := fmt.Sprintf("[%s%s] %d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), percent)
	if held == 1 {
		return notable, bar
	}
	return plain, bar
}

// partOf returns fraction × whole, rounded. Rounding never makes a partly used resource look empty or full.
func partOf(fraction float64, whole int) int {
	n := int(math.Round(fraction * float64(whole)))
	if 0 < fraction && fraction < 1 {
		return min(max(n, 1), whole-1)
	}
	return n
}

// roundAmount rounds memory to one decimal in its largest unit, since the kernel's figures are never round.
func roundAmount(name string, amount resource.Quantity) string {
	if name != string(corev1.ResourceMemory) && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) {
		return amount.String()
	}
	size, unit := amount.AsApproximateFloat64(), ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return strconv.FormatFloat(math.Round(size*10)/10, 'f', -1, 64) + unit
}
