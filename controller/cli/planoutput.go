package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/internal/text"
)

// forecast writes the result of kubectl nodefit plan: a table of the changes to Nodes and devices, one of the steps that
// HostSetups would take, one of the pods that would be harmed, and then the refusals and notes. offline is true if saved reports
// stand in for a cluster.
func (p *page) forecast(f *forecast.Forecast, offline bool) {
	if len(f.Nodes)+len(f.Devices)+len(f.Steps) == 0 {
		p.line(plain, "No node would change.")
	}
	p.changes(f)
	p.steps(f.Steps)
	if len(f.Pods) > 0 {
		p.line(plain, "")
		p.row(plain, "POD", "NODE", "FATE", "REASON")
	}
	for _, pod := range f.Pods {
		tint := bad
		if pod.Fate == forecast.AtRisk { // This is the mildest fate.
			tint = notable
		}
		p.row(tint, pod.Namespace+"/"+pod.Name, pod.Node, string(pod.Fate), pod.Reason)
	}
	p.refusals(f.Refusals, f.Unreported)
	p.messages(notable, "Note", f.Notes)
	if len(f.Unanswered) > 0 {
		p.line(notable, "Note: devices and hosts are not shown for the nodes that have not answered: %s", p.shortList(f.Unanswered))
	}
	// The controller has yet to write something on an unsettled node. Offline, a node may seem so only because its Node was not saved.
	if len(f.Unsettled) > 0 && !offline {
		p.line(notable, "Note: other changes are due already, and are not shown, on %s", p.shortList(f.Unsettled))
	}
}

// changes writes a row for each distinct change to Nodes and their devices, with the nodes that it would happen on.
func (p *page) changes(f *forecast.Forecast) {
	nodesOf := map[string][]string{}
	for _, n := range f.Nodes {
		for _, change := range n.Changes {
			nodesOf[change.String()] = append(nodesOf[change.String()], n.Name)
		}
	}
	for _, d := range f.Devices {
		change := d.String()
		if p.wide && len(d.HostPaths) > 0 {
			change += " (" + strings.Join(d.HostPaths, ", ") + ")"
		}
		nodesOf[change] = append(nodesOf[change], d.Node)
	}
	if len(nodesOf) > 0 {
		p.row(plain, "CHANGE", "COUNT", "NODES")
	}
	for _, change := range slices.SortedFunc(maps.Keys(nodesOf), text.CompareNatural) {
		p.row(colourOf(change), change, strconv.Itoa(len(nodesOf[change])), p.shortList(nodesOf[change]))
	}
}

// colourOf picks a change's colour by its leading sign.
func colourOf(change string) colour {
	switch change[0] {
	case '+':
		return good
	case '-':
		return bad
	default:
		return notable
	}
}

// steps writes a row for each change to hosts, in the order in which the changes first appear.
func (p *page) steps(steps []forecast.Step) {
	if len(steps) == 0 {
		return
	}
	type row struct{ setups, change, waitsFor string }
	var rows []row
	nodesOf := map[row][]string{}
	for _, step := range steps {
		r := row{strings.Join(step.Setups, ","), step.Change, step.WaitsFor}
		if nodesOf[r] == nil {
			rows = append(rows, r)
		}
		nodesOf[r] = append(nodesOf[r], step.Node)
	}
	if len(p.rows) > 0 { // End the table of changes.
		p.line(plain, "")
	}
	p.row(plain, "HOSTSETUP", "STEP", "COUNT", "NODES", "WAITS FOR")
	for _, r := range rows {
		tint := plain
		if r.waitsFor != "" {
			tint = notable
		}
		p.row(tint, r.setups, r.change, strconv.Itoa(len(nodesOf[r])), p.shortList(nodesOf[r]), r.waitsFor)
	}
}
