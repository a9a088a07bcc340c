package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
)

// The brake stops changed reports from taking labels and the like off too many nodes at once (see [braking]). This file stores the brake's
// state in a ConfigMap, its record, so that the state survives a change of leader. An operator releases the brake, which lets the blocked
// removals through, by annotating that ConfigMap.

// These are keys and limits of the ConfigMap.
const (
	// rulesKey stores the fingerprint of the rules and settings with which every node was last reconciled. A new leader can tell from it
	// whether the rules have been edited since.
	rulesKey = "rules"
	// releasedKey stores the time until which all removals are allowed, if the brake has ever been released.
	releasedKey = "releasedUntil"
	// lostKey stores a line "<time> <node>" for each node that has lost something, and so counts towards the brake's limit.
	lostKey = "lost"
	// maxLost bounds those lines, so that they fit in a ConfigMap even with the longest node names.
	maxLost = 3000

	// recordDelay batches changes, and gives the last Node writes of a pass time to finish.
	recordDelay   = time.Second
	recordTimeout = 10 * time.Second
)

// restore loads the state that the last leader recorded.
func (b *braking) restore() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if record := b.Fleet.BrakeRecord(); record != nil {
		b.brake.Engaged = record.Data[fleet.BrakeEngagedKey] == "true"
		b.finishedRules = record.Data[rulesKey]
		// A missing or invalid time gives zero, which means no release.
		b.brake.OpenUntil, _ = time.Parse(time.RFC3339, record.Data[releasedKey])
		b.brake.Lost = parseLost(record.Data[lostKey])
	}
}

// syncRecord keeps the ConfigMap up to date until ctx ends. When an operator releases the brake, it calls requeue with the
// nodes that were blocked.
func (b *braking) syncRecord(ctx context.Context, requeue func(nodes ...string)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.changed:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(recordDelay):
		}
		stored := b.Fleet.BrakeRecord()
		release := stored != nil && metav1.HasAnnotation(stored.ObjectMeta, fleet.BrakeReleaseAnnotation)
		data, blocked := b.updateState(release)
		if release {
			b.Log.Info("The brake was released", "nodes", len(blocked))
			requeue(blocked...)
		}
		err := b.writeRecord(ctx, stored, data, blocked)
		shouldRetry := err != nil && ctx.Err() == nil && !errors.Is(err, config.ErrNoPublish)
		if shouldRetry {
			b.Log.Error("Cannot record the state of the brake; will retry", "error", err)
			time.AfterFunc(recordTimeout, b.changed.Fire)
		}
	}
}

// updateState releases the brake if release is true, and finishes the current pass if no node is left to visit. A pass is one reconcile of
// every node with the same rules. updateState returns the ConfigMap's data, and the nodes that were blocked before the call.
func (b *braking) updateState(release bool) (data map[string]string, blocked []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	blocked = b.brake.Blocked()
	if release && b.brake.Engaged {
		b.brake.Release(b.Config.Get().Brake, time.Now())
	}
	// The brake lets through the removals that an edit of the rules causes. Once the edit has reached every node, later removals are no
	// longer put down to it. A dry run writes no Node, so it brings the edit to none.
	passFinished := len(b.unvisited) == 0 && !b.dryRun
	if passFinished {
		b.finishedRules = b.currentRules
		b.rulesEdited = false
		// Only a finished pass shows that no node has a blocked removal, and so only it can take the brake off by itself.
		b.brake.Engaged = b.brake.Engaged && b.brake.Len() > 0
	}
	data = map[string]string{fleet.BrakeEngagedKey: strconv.FormatBool(b.brake.Engaged), rulesKey: b.finishedRules}
	if !b.brake.OpenUntil.IsZero() {
		data[releasedKey] = b.brake.OpenUntil.UTC().Format(time.RFC3339)
	}
	if len(b.brake.Lost) > 0 {
		data[lostKey] = formatLost(b.brake.Lost)
	}
	return data, blocked
}

// writeRecord creates or updates the ConfigMap, and removes a release annotation from it. stored is nil if there is no ConfigMap yet.
// A write while the brake is engaged and blocks nodes also records an Event.
func (b *braking) writeRecord(ctx context.Context, stored *corev1.ConfigMap, data map[string]string, blocked []string) error {
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: b.Fleet.Namespace, Name: b.Fleet.BrakeName(), Labels: map[string]string{"app.kubernetes.io/managed-by": "nodefit"},
	}}
	request := b.Clients.Core.Post()
	if stored != nil {
		record = stored.DeepCopy()
		request = b.Clients.Core.Put().Name(stored.Name)
		delete(record.Annotations, fleet.BrakeReleaseAnnotation)
	}
	record.Data = data
	upToDate := stored != nil && maps.Equal(stored.Data, data) &&
		len(stored.Annotations) == len(record.Annotations) // There was no release annotation to remove.
	if upToDate {
		return nil
	}
	if err := request.Namespace(record.Namespace).Resource("configmaps").Timeout(recordTimeout).Body(record).Do(ctx).Into(record); err != nil {
		return err
	}
	if data[fleet.BrakeEngagedKey] == "true" && len(blocked) > 0 {
		b.Events.Once(event.Event{
			Object: corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: record.Namespace, Name: record.Name, UID: record.UID},
			Key:    record.ResourceVersion, Reason: "RemovalsHeld",
			Message: fmt.Sprintf("Changed reports would take labels, annotations, taints or resources from too many nodes at once, such as %s. "+
				"They are kept until the reports recover. If the change is right, run: %s", blocked[0], fleet.BrakeReleaseCommand(record)),
		})
	}
	return nil
}

// parseLost returns the time of each node's last loss, by node name. It skips the lines that it cannot read.
func parseLost(text string) map[string]time.Time {
	lost := map[string]time.Time{}
	for line := range strings.SplitSeq(text, "\n") {
		stamp, name, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339, stamp); err == nil {
			lost[name] = at
		}
	}
	return lost
}

// formatLost lists the latest losses, oldest first.
func formatLost(lost map[string]time.Time) string {
	var lines []string
	for name, at := range lost {
		lines = append(lines, at.UTC().Format(time.RFC3339)+" "+name)
	}
	slices.Sort(lines)
	return strings.Join(lines[max(0, len(lines)-maxLost):], "\n")
}
