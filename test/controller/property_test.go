package controller

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var seeds = flag.Uint64("seeds", 6, "how many random histories to try")

// TestRandomHistories changes rules, the report and the Node at random, and picks an
// outcome for every write. After each write, all that is on the Node must be recorded or
// foreign, and all that is foreign intact. After each change, it must get to be as the
// rules say. The seed fixes the choices, though not when the controller sees a change.
func TestRandomHistories(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			h := &history{model: &model{
				cluster: newCluster(t), random: rand.New(rand.NewPCG(seed, 0)),
				rules: map[string]modelRule{}, foreign: contents{"resource cpu": "1"},
			}}
			h.addNode("n1", `status: {capacity: {cpu: "1"}}`)
			h.editReport()
			h.boot()
			for range 25 {
				h.change()
				h.converge()
			}
			for len(h.rules) > 0 {
				h.deleteRule()
				h.converge()
			}
		})
	}
}

// history lets a controller's writes through one at a time.
type history struct {
	*model
	writes chan write
	stop   func()
}

// write is a request that waits for the test to pick its outcome.
type write struct {
	path string
	// send passes it to the API server, and returns the answer.
	send func() *httptest.ResponseRecorder
	// answer takes the response for the controller. Nil breaks its connection.
	answer chan<- *httptest.ResponseRecorder
}

func (h *history) boot() {
	writes := make(chan write)
	h.writes = writes
	h.stop = h.start(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !writesNode(r) {
			server.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		held := r.Clone(h.Context())
		held.Body = io.NopCloser(bytes.NewReader(body))
		send := func() *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			server.ServeHTTP(response, held)
			return response
		}
		answer := make(chan *httptest.ResponseRecorder, 1)
		for offer := writes; ; offer = nil {
			select {
			case offer <- write{r.URL.Path, send, answer}:
			case <-r.Context().Done():
				return
			case response := <-answer:
				if response == nil {
					panic(http.ErrAbortHandler)
				}
				maps.Copy(w.Header(), response.Header())
				w.WriteHeader(response.Code)
				_, _ = response.Body.WriteTo(w)
				return
			}
		}
	})
}

// converge serves writes until the Node and its records are as they should be.
func (h *history) converge() {
	const maxFaults = 3 // Each lengthens the back-off.
	timeout := time.After(waitTimeout)
	for faults := 0; ; {
		difference := h.check()
		if difference == "" {
			return
		}
		select {
		case <-timeout:
			h.Fatalf("the controller does not get there, -want +got:\n%s", difference)
		case w := <-h.writes:
			if faults < maxFaults && h.random.IntN(3) == 0 {
				faults++
				h.disturb(w)
			} else {
				w.answer <- w.send()
			}
		}
	}
}

func (h *history) disturb(w write) {
	fate := pick(h.model, "is refused", "loses its answer", "is overtaken", "is overtaken", "is cut off by a crash", "is followed by a crash")
	h.Logf("a write to %s %s", w.path, fate)
	switch fate {
	case "is refused":
		response := httptest.NewRecorder()
		refuse(response, pick(h.model, http.StatusForbidden, http.StatusConflict, http.StatusInternalServerError), "")
		w.answer <- response
	case "loses its answer":
		w.send()
		w.answer <- nil
	case "is overtaken":
		h.editNode()
		h.change()
		w.answer <- w.send()
	case "is followed by a crash":
		w.send()
		fallthrough
	default:
		h.stop()
		h.check()
		h.change() // A successor knows nothing of what was wanted before this.
		h.boot()
	}
}

// check fails the test if the Node is in a state that it must never be in. It returns
// how the Node differs from where it should end.
func (h *history) check() (difference string) {
	n := h.node("n1")
	got, records := contentsOf(n), recorded(n)
	for item, value := range h.foreign {
		if got[item] != value || slices.Contains(records, item) {
			h.Fatalf("somebody else's %s was touched: the Node has %v and records %v", item, got, records)
		}
	}
	for item := range got {
		if _, foreign := h.foreign[item]; !foreign && !slices.Contains(records, item) {
			h.Fatalf("%s is orphaned: the Node records %v", item, records)
		}
	}

	want := h.want()
	var ours []string
	for item := range want {
		if _, foreign := h.foreign[item]; !foreign {
			ours = append(ours, item)
		}
	}
	slices.Sort(ours)
	slices.Sort(records)
	return cmp.Diff(want, got) + cmp.Diff(ours, records)
}
