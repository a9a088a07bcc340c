package soak

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"
)

// patience is how long a running plugin may take to bring a container up to date. It needs milliseconds, but may
// just have started on a machine that is overloaded.
const patience = 20 * time.Second

// A verdict classifies one sighting.
type verdict string

const (
	correct             verdict = "correct"
	correctByClaim      verdict = "correct, through a claim of its own"
	correctByNamedClaim verdict = "correct, through a named claim"
	// A kubelet that has lost its checkpoint gives a container nothing until the resource has been registered again.
	correctWithNothing verdict = "correct, with nothing given"

	// These fail the soak.
	wrongDevice verdict = "has a device that it was not given"
	noDevice    verdict = "started without its device"
	heldTwice   verdict = "one device in two running pods"
	outOfDate   verdict = "has not followed its stick"

	// This is counted, since no device plugin can prevent it.
	kubeletGaveTwice verdict = "kubelet: gave one ID to two pods"
)

func (v verdict) fails() bool {
	return v == wrongDevice || v == noDevice || v == heldTwice || v == outOfDate
}

// judge returns the verdict on a sighting. The plugin and the runtime have both been running since attended.
func (h *history) judge(s sighting, attended time.Time) verdict {
	own, numbers := s.Told.stick(), slices.Clone(s.Allowed)
	if s.File != nil {
		numbers = append(numbers, *s.File)
	}
	for _, n := range numbers {
		if !h.had(own, n, s.Created, s.To) {
			return wrongDevice
		}
	}
	switch {
	case s.Start:
		return h.judgeStart(s)
	case h.lag(s, attended) > patience:
		return outOfDate
	}
	return correct
}

// lag returns for how long the plugin has left a container as it should not be.
func (h *history) lag(s sighting, attended time.Time) time.Duration {
	want, changed := h.due(s.Told.stick(), s.To)
	if reflect.DeepEqual(s.reach, want) {
		return 0
	}
	return min(s.From.Sub(changed), s.From.Sub(s.Created), s.From.Sub(attended))
}

// judgeStart returns the verdict on a container's first sighting. Among several rivals, one that fails the soak decides.
func (h *history) judgeStart(s sighting) verdict {
	switch given := s.Grant != (grant{}); {
	case s.Told == grant{} && !given && !s.byClaim():
		return correctWithNothing
	case s.Told.stick() == noStick:
		return noDevice
	case given && s.Grant.device() != s.Told:
		return wrongDevice
	}
	// A stick that is pulled just as its container starts may be taken away before the first look.
	if _, changed := h.due(s.Told.stick(), time.Now()); !s.Usable && changed.Before(s.Created.Add(-patience)) {
		return noDevice
	}
	worst := correct
	if s.Claim == ownClaim {
		worst = correctByClaim
	} else if s.byClaim() {
		worst = correctByNamedClaim
	}
	for _, rival := range s.Rivals {
		if v := judgeOverlap(s.holder, rival); v != correct && !worst.fails() {
			worst = v
		}
	}
	return worst
}

// judgeOverlap returns the verdict on two running containers that have one stick.
func judgeOverlap(h, rival holder) verdict {
	sameShare := h.Grant == rival.Grant && h.Grant != grant{}
	switch {
	case rival.UID == h.UID, h.byClaim() && h.Claim != ownClaim && h.Claim == rival.Claim:
		return correct
	case sameShare && (h.byClaim() || rival.byClaim()): // The plugin is asked about each claim, and so can prevent it.
		return heldTwice
	case sameShare:
		return kubeletGaveTwice
	case h.Shared && rival.Shared:
		return correct
	}
	return heldTwice
}

func (r reach) String() string {
	file := "no file"
	if r.File != nil {
		file = fmt.Sprintf("a file with the number %d (usable: %t)", *r.File, r.Usable)
	}
	return fmt.Sprintf("%s and access to %v", file, r.Allowed)
}

func (s sighting) String() string {
	text := fmt.Sprintf("at %s, %s had %v for %v", s.To.Format(clock), s.Pod, s.reach, s.Told)
	if s.Start {
		text += fmt.Sprintf(", and was given %v", s.Grant)
	}
	for _, rival := range s.Rivals {
		text += fmt.Sprintf(", while %s ran with %v and was given %v", rival.Pod, rival.Told, rival.Grant)
	}
	return text
}

func having(n number) reach { return reach{File: &n, Usable: true, Allowed: []number{n}} }

func TestVerdictsOnStarts(t *testing.T) {
	id := stick(1).id()
	mine, elsewhere, file, share := grant{"left", id}, grant{"right", id}, grant{"left", id + ttySuffix}, grant{"left", id + "::1"}
	exclusive, shared := holder{UID: "me", Told: mine, Grant: mine}, holder{UID: "me", Told: mine, Grant: share, Shared: true}
	claiming := func(h holder, claim string) holder {
		h.Claim = claim
		return h
	}
	var h history
	now := time.Now()
	h.begin(1, 0, now.Add(-time.Hour))
	h.leave(1, now.Add(-time.Minute))
	h.end(1, now.Add(-time.Minute))
	h.begin(1, 3, now.Add(-time.Minute))
	for _, tc := range []struct {
		name   string
		holder holder
		got    reach
		rivals []holder
		want   verdict
	}{
		{"its own", exclusive, having(3), nil, correct},
		{"its own, by a glob", holder{Told: file, Grant: file}, having(3), nil, correct},
		{"its own, by a claim", claiming(exclusive, ownClaim), having(3), nil, correctByClaim},
		{"its own, though force-deleted", holder{Told: mine}, having(3), nil, correct},
		{"another number", exclusive, having(2), nil, wrongDevice},
		{"its stick's old number", exclusive, having(0), nil, wrongDevice},
		{"a claim's old device", holder{Told: mine, Grant: grant{"left", stick(2).id()}, Claim: "c"}, having(3), nil, wrongDevice},
		{"no file", exclusive, reach{}, nil, noDevice},
		{"nothing of a grant", holder{Grant: mine}, reach{}, nil, noDevice},
		{"nothing of a claim", holder{Claim: ownClaim}, reach{}, nil, noDevice},
		{"nothing given", holder{}, reach{}, nil, correctWithNothing},
		{"a stick, with nothing given", holder{}, having(3), nil, wrongDevice},
		{"beside its predecessor", exclusive, having(3), []holder{exclusive}, correct},
		{"two resources", exclusive, having(3), []holder{{Grant: elsewhere}}, heldTwice},
		{"two spellings", exclusive, having(3), []holder{{Grant: file}}, heldTwice},
		{"two shares", shared, having(3), []holder{{Grant: mine, Shared: true}}, correct},
		{"a share beside an exclusive holder", shared, having(3), []holder{{Grant: mine}}, heldTwice},
		{"exclusive beside a share", exclusive, having(3), []holder{{Grant: share, Shared: true}}, heldTwice},
		{"one ID twice", exclusive, having(3), []holder{{Grant: mine}}, kubeletGaveTwice},
		{"one ID through both APIs", exclusive, having(3), []holder{{Grant: mine, Claim: ownClaim}}, heldTwice},
		{"one share for two claims", claiming(shared, ownClaim), having(3), []holder{{Grant: share, Shared: true, Claim: ownClaim}}, heldTwice},
		{"one claim for two pods", claiming(exclusive, "c"), having(3), []holder{{Grant: mine, Claim: "c"}}, correctByNamedClaim},
		{"a rival that the kubelet has released", exclusive, having(3), []holder{{}}, heldTwice},
		{"both released", holder{UID: "me", Told: mine}, having(3), []holder{{}}, heldTwice},
		{"a holder, and one ID twice", exclusive, having(3), []holder{{Grant: file}, {Grant: mine}}, heldTwice},
	} {
		seen := sighting{holder: tc.holder, reach: tc.got, Created: now, From: now, To: now, Start: true, Rivals: tc.rivals}
		if got := h.judge(seen, now); got != tc.want {
			t.Errorf("%s: the verdict is %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestVerdictsOnRunningContainers(t *testing.T) {
	created := time.Now()
	pulled, back := created.Add(time.Hour), created.Add(2*time.Hour)
	const soon, late = patience / 2, 2 * patience
	var h history
	h.begin(1, 0, created)
	h.leave(1, pulled)
	h.end(1, pulled)
	h.begin(1, 3, back)
	for _, tc := range []struct {
		name         string
		got          reach
		at, attended time.Time
		want         verdict
	}{
		{"as it started", having(0), created.Add(late), created, correct},
		{"a number that its stick has yet to get", having(3), created.Add(soon), created, wrongDevice},
		{"just pulled", having(0), pulled.Add(soon), created, correct},
		{"pulled long ago", having(0), pulled.Add(late), created, outOfDate},
		{"pulled while the plugin was down", having(0), pulled.Add(late), pulled.Add(late - soon), correct},
		{"only the file taken away", reach{Allowed: []number{0}}, pulled.Add(late), created, outOfDate},
		{"all taken away", reach{}, pulled.Add(late), created, correct},
		{"not given back", reach{}, back.Add(late), created, outOfDate},
		{"given back", having(3), back.Add(late), created, correct},
		{"both numbers", reach{File: new(number(3)), Usable: true, Allowed: []number{0, 3}}, back.Add(late), created, outOfDate},
	} {
		seen := sighting{holder: holder{Told: grant{"left", stick(1).id()}}, reach: tc.got, Created: created, From: tc.at, To: tc.at}
		if got := h.judge(seen, tc.attended); got != tc.want {
			t.Errorf("%s: the verdict is %q, want %q", tc.name, got, tc.want)
		}
	}
}
