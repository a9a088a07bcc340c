package cli

import (
	"context"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// This file is kubectl nodefit hardware --watch. After the first table, it prints a row for each piece of hardware that
// appears, changes or goes.

// watch prints changes until ctx ends. nodes is the command's arguments: one node's name, or none for all nodes.
// Each watch request starts with the current reports, so a report that has changed between two requests is still seen.
func (l *hardwareList) watch(ctx context.Context, c *cluster, nodes []string) error {
	var only []client.ListOption
	if len(nodes) > 0 {
		only = append(only, client.MatchingFields{"metadata.name": nodes[0]})
	}
	for {
		events, err := c.Watch(ctx, &v1alpha1.NodeDevicesList{}, only...)
		switch {
		case err == nil:
			if err := l.follow(events); err != nil {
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

// follow prints the changes from one watch request, until that request ends.
func (l *hardwareList) follow(events watch.Interface) error {
	defer events.Stop()
	for event := range events.ResultChan() {
		report, isReport := event.Object.(*v1alpha1.NodeDevices)
		if !isReport { // The watch has failed, and the caller starts another.
			return nil
		}
		if event.Type == watch.Deleted {
			report.Status = v1alpha1.NodeDevicesStatus{}
		}
		before := l.byNode[report.Name]
		l.add(report) // This replaces the node's rows in byNode.
		if err := l.printMore(l.changes(before, l.byNode[report.Name])); err != nil {
			return err
		}
	}
	return nil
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
	// app.print takes both a value, for JSON and YAML, and a function that writes the table. Each call here needs only one of them.
	if !l.output.isData() {
		return l.app.print(l.output, nil, func(p *page) { l.extendTable(p, rows) })
	}
	for _, h := range rows {
		if *l.output == "yaml" {
			fmt.Fprintln(l.app.stdout, "---")
		}
		if err := l.app.print(l.output, h, nil); err != nil {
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
