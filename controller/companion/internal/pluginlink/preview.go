package pluginlink

import (
	"context"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// Preview asks the plugin what an edit of DevicePolicies or HostSetups would do, without making it. It fails unless the plugin is
// connected and has its policies.
func (l *Link) Preview(ctx context.Context, request *nodefitv1.PreviewRequest) (*nodefitv1.PreviewResponse, error) {
	client, _ := l.previewer.Get()
	if client == nil {
		return nil, errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return client.Preview(ctx, request)
}
