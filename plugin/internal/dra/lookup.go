package dra

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

var errNoCompanion = errors.New("no companion answers, and the plugin cannot read claims without one")

// lookups reads ResourceClaims through whichever companion is connected, since the plugin has no API token. The companion is the gRPC
// client, so the roles are reversed: it opens a stream with AnswerLookups, on which the plugin sends questions and receives answers.
type lookups struct {
	nodefitv1.UnimplementedClaimServiceServer
	// queue passes each lookup from find to AnswerLookups.
	queue chan lookup
}

// A lookup asks for one ResourceClaim.
type lookup struct {
	namespace, name string
	// answer buffers one answer. It is closed if the companion leaves first.
	answer chan *nodefitv1.ClaimAnswer
}

// find returns the allocation of a claim, or nil if there is no such claim. It waits for a companion until ctx ends.
func (l *lookups) find(ctx context.Context, namespace, name string) (*nodefitv1.Allocation, error) {
	for {
		asked := lookup{namespace, name, make(chan *nodefitv1.ClaimAnswer, 1)}
		select {
		case <-ctx.Done():
			return nil, errNoCompanion
		case l.queue <- asked:
		}
		select {
		case <-ctx.Done():
			return nil, errNoCompanion
		case answer, answered := <-asked.answer:
			if !answered { // The companion has left, so ask the next one.
				continue
			}
			if answer.GetError() != "" {
				return nil, errors.New(answer.GetError())
			}
			return answer.GetAllocation(), nil
		}
	}
}

// AnswerLookups sends lookups to one companion, until that leaves.
func (l *lookups) AnswerLookups(stream grpc.BidiStreamingServer[nodefitv1.ClaimAnswer, nodefitv1.ClaimLookup]) error {
	sent := &unanswered{byID: map[uint64]lookup{}}
	defer sent.abandon()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			answer, err := stream.Recv()
			if err != nil {
				return
			}
			sent.deliver(answer)
		}
	}()
	for {
		select {
		case <-ended:
			return nil
		case asked := <-l.queue:
			id := sent.add(asked)
			if err := stream.Send(&nodefitv1.ClaimLookup{Id: id, Namespace: asked.namespace, Name: asked.name}); err != nil {
				return err
			}
		}
	}
}

// unanswered tracks the lookups that one companion has yet to answer.
type unanswered struct {
	mu     sync.Mutex
	lastID uint64
	byID   map[uint64]lookup
}

func (u *unanswered) add(asked lookup) (id uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.lastID++
	u.byID[u.lastID] = asked
	return u.lastID
}

func (u *unanswered) deliver(answer *nodefitv1.ClaimAnswer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if asked, found := u.byID[answer.GetId()]; found {
		delete(u.byID, answer.GetId())
		asked.answer <- answer
	}
}

// abandon closes the pending lookups, so that their callers ask the next companion.
func (u *unanswered) abandon() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, asked := range u.byID {
		close(asked.answer)
	}
	clear(u.byID)
}
