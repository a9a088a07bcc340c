package pluginlink

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// To prepare a ResourceClaim, the plugin must know which devices the claim was allocated, but it has no API token. So the companion opens a
// stream on which the plugin sends the names of claims, and answers each from the API server.

// ClaimReader returns the allocation of a ResourceClaim, or nil if there is no such claim.
type ClaimReader func(ctx context.Context, namespace, name string) (*nodefitv1.Allocation, error)

// answerLookups reads the claims that the plugin asks for, until the stream fails.
func (l *Link) answerLookups(ctx context.Context, client nodefitv1.ClaimServiceClient) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.AnswerLookups(ctx)
	if err != nil {
		return fmt.Errorf("answer lookups: %w", err)
	}
	var sending sync.Mutex
	for {
		lookup, err := stream.Recv()
		if status.Code(err) == codes.Unimplemented { // A plugin of version 0.1.0 has no DRA.
			return nil
		} else if err != nil {
			return fmt.Errorf("answer lookups: %w", err)
		}
		running.Go(func() {
			answer := l.answer(ctx, lookup)
			sending.Lock()
			defer sending.Unlock()
			_ = stream.Send(answer) // If this fails, so does Recv.
		})
	}
}

func (l *Link) answer(ctx context.Context, lookup *nodefitv1.ClaimLookup) *nodefitv1.ClaimAnswer {
	allocation, err := l.readClaim(ctx, lookup.GetNamespace(), lookup.GetName())
	if err != nil {
		return &nodefitv1.ClaimAnswer{Id: lookup.GetId(), Error: err.Error()}
	}
	return &nodefitv1.ClaimAnswer{Id: lookup.GetId(), Allocation: allocation}
}
