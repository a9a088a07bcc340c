package dra

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

var errNoCompanion = errors.New("no companion answers, and the plugin cannot read claims without one")

// lookups reads ResourceClaims through whichever companion is connected.
type lookups struct {
	nodefitv1.UnimplementedClaimServiceServer
	queue chan lookup
}

type lookup struct {
	namespace, name string
	// answer has room for one. It is closed if the companion leaves first.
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
			if answer.GetError() != "" {
				return nil, errors.New(answer.GetError())
			} else if answered {
				return answer.GetAllocation(), nil
			}
		}
	}
}

func (l *lookups) AnswerLookups(stream grpc.BidiStreamingServer[nodefitv1.ClaimAnswer, nodefitv1.ClaimLookup]) error {
	var waiting sync.Map // chan *nodefitv1.ClaimAnswer, by the lookup's ID
	take := func(id any) (chan *nodefitv1.ClaimAnswer, bool) {
		stored, _ := waiting.LoadAndDelete(id)
		answer, found := stored.(chan *nodefitv1.ClaimAnswer)
		return answer, found
	}
	defer func() {
		for id := range waiting.Range {
			if answer, found := take(id); found {
				close(answer)
			}
		}
	}()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			message, err := stream.Recv()
			if err != nil {
				return
			}
			if answer, found := take(message.GetId()); found {
				answer <- message
			}
		}
	}()
	for id := uint64(1); ; id++ {
		select {
		case <-ended:
			return nil
		case asked := <-l.queue:
			waiting.Store(id, asked.answer)
			if err := stream.Send(&nodefitv1.ClaimLookup{Id: id, Namespace: asked.namespace, Name: asked.name}); err != nil {
				return err
			}
		}
	}
}
