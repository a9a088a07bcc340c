package testenv

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// shared is nil unless the package's tests are run by [ShareServers].
var shared *pool

// ShareServers runs a package's tests, from its TestMain, and makes [APIServer] empty a server after one test and hand
// it to the next. Starting a server takes seconds of CPU time, and emptying it milliseconds.
func ShareServers(m *testing.M) {
	dir, err := os.MkdirTemp("", "nodefit-servers-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	shared = &pool{dir: dir}
	m.Run()
	for _, server := range shared.idle {
		server.stop()
	}
}

// A pool holds the servers that no test is using.
type pool struct {
	dir string // Each server has a directory below this one.

	mu   sync.Mutex
	idle []*Server
}

// lend returns an idle server, or else a new one, and takes it back when the test ends.
func (p *pool) lend(tb testing.TB) *Server {
	tb.Helper()
	server := p.take()
	// Empty the server again: a write that the last test gave up on may have arrived after that test's end.
	if server != nil && server.empty() != nil {
		server.stop()
		server = nil
	}
	if server == nil {
		dir, err := os.MkdirTemp(p.dir, "")
		Require(tb, err)
		server = newServer(tb, dir, nil) // A shared server has no extra flags.
		// Note etcd's keys, each with the revision of its last change, so that empty can tell what a test has created or changed.
		server.initial, err = server.storedKeys()
		Require(tb, err)
	}
	tb.Cleanup(func() {
		if err := server.empty(); err != nil {
			tb.Logf("The API server is not used again: %v", err)
			server.stop()
			return
		}
		p.put(server)
	})
	return server
}

func (p *pool) take() *Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	server := p.idle[0]
	p.idle = p.idle[1:]
	return server
}

func (p *pool) put(server *Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, server)
}

// empty deletes the objects that a test has created. It deletes them straight from etcd, where no finalizer or webhook stands in the way.
// It fails if the server cannot be made as new: the test has changed an object that was there at the start, or has created one that would
// stay in force.
func (s *Server) empty() error {
	stored, err := s.storedKeys()
	if err != nil {
		return err
	}
	for key, revision := range s.initial {
		if stored[key] != revision && !keptByServer(key) {
			return fmt.Errorf("%s has changed", key)
		}
	}
	for key := range stored {
		if _, initial := s.initial[key]; initial || keptByServer(key) {
			continue
		}
		if slowToForget(key) {
			return errors.New(key + " would stay in force after its deletion")
		}
		if err := s.deleteKey(key); err != nil {
			return err
		}
	}
	return nil
}

// keptByServer reports whether a key is one that the API server writes in the background.
func keptByServer(key string) bool {
	return hasAnyPrefix(key, "/registry/leases/kube-system/apiserver-", "/registry/flowschemas/", "/registry/apiregistration.k8s.io/")
}

// slowToForget reports whether an object stays in force for a while after its key is deleted. That is so for CRDs, and for
// ValidatingAdmissionPolicies and their bindings, which the second prefix covers together.
func slowToForget(key string) bool {
	return hasAnyPrefix(key, "/registry/apiextensions.k8s.io/", "/registry/validatingadmissionpolic")
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}
