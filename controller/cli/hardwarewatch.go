package cli

import (
	"context"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// This file is kubectl nodefit hardware --watch. After the first table, it prints a row for each piece of hardware that
// appears, changes or goes.

// watch prints changes until ctx ends. nodes is the command's arguments: one node's name, or none for all nodes.
func (l *hardwareList) watch(ctx context.Context, c *cluster, nodes []string) error {
	var only []client.ListOption
	if len(nodes) > 0 {
		only = append(only, client.MatchingFields{"metadata.name": nodes[0]})
	}
	for {
		events, existing, err := watchReports(ctx, c, only)
		switch {
		case err == nil:
			if err := l.follow(events, existing); err != nil {
				return err
			}
		case apierrors.IsForbidden(err):
			return err
		case ctx.Err() == nil:
			l.app.warn("%v; trying again", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

// watchReports starts a watch request, whose first events are the current reports. No event tells of a report that was deleted before the
// request, so watchReports also returns the names of the reports that exist.
func watchReports(ctx context.Context, c *cluster, only []client.ListOption) (events watch.Interface, existing sets.Set[string], err error) {
	if events, err = c.Watch(ctx, &v1alpha1.NodeDevicesList{}, only...); err != nil {
		return nil, nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeDevicesList"))
	if err := c.List(ctx, &list, only...); err != nil {
		events.Stop()
		return nil, nil, err
	}
	existing = sets.New[string]()
	for _, report := range list.Items {
		existing.Insert(report.Name)
	}
	return events, existing, nil
}

// follow prints the hardware of nodes with no existing report as gone, and then the changes from one watch request, until that ends.
func (l *hardwareList) follow(events watch.Interface, existing sets.Set[string]) error {
	defer events.Stop()
	for _, node := range sets.List(sets.KeySet(l.byNode).Difference(existing)) {
		if err := l.replace(node, nil); err != nil {
			return err
		}
	}
	for event := range events.ResultChan() {
		report, isReport := event.Object.(*v1alpha1.NodeDevices)
		if !isReport { // The watch has failed, and the caller starts another.
			return nil
		}
		rows := hardwareIn(report)
		if event.Type == watch.Deleted {
			rows = nil
		}
		if err := l.replace(report.Name, rows); err != nil {
			return err
		}
	}
	return nil
}

// replace gives a node new rows, and prints how they differ from its old ones.
func (l *hardwareList) replace(node string, rows []hardwareRow) error {
	changed := l.changes(l.byNode[node], rows)
	l.byNode[node] = rows
	return l.printMore(changed)
}

// changes returns the rows that are new or different, and then those that have gone. l.shows is the filter of --unused, under
// which hardware that comes into use gets one last row.
func (l *hardwareList) changes(before, after []hardwareRow) (changed []hardwareRow) {
	previous := map[string]hardwareRow{} // by ID
	for _, h := range before {
		previous[h.ID] = h
	}
	for _, h := range after {
		was, wasListed := previous[h.ID]
		wasShown := wasListed && l.shows(&was)
		hasChanged := !reflect.DeepEqual(was, h)
		if hasChanged && (wasShown || l.shows(&h)) {
			changed = append(changed, h)
		}
		delete(previous, h.ID)
	}
	// What is left in previous has gone.
	for _, h := range before {
		if _, gone := previous[h.ID]; gone && l.shows(&h) {
			h.Gone = true
			changed = append(changed, h)
		}
	}
	return changed
}

// printMore adds rows to the table. Under -o json or -o yaml, it writes a document for each row instead.
func (l *hardwareList) printMore(rows []hardwareRow) error {
	if !l.output.isData() {
		return l.app.print(l.output, nil, func(p *page) { l.extendTable(p, rows) })
	}
	for _, h := range rows {
		if *l.output == "yaml" {
			fmt.Fprintln(l.app.stdout, "---")
		}
		if err := l.app.printData(l.output, h); err != nil {
			return err
		}
	}
	return nil
}

// extendTable adds rows to the table, with the heading on the first call. It keeps the columns at least as wide as they were.
func (l *hardwareList) extendTable(p *page, rows []hardwareRow) {
	p.widths = l.widths
	if p.widths == nil {
		p.row(plain, hardwareHeading(p)...)
	}
	for i := range rows {
		p.row(rows[i].colour(), rows[i].cells(p)...)
	}
	l.widths = p.widths
}
