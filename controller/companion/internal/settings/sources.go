package settings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/internal/kubeletconfig"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// Each exported function here returns one way to learn the policy and scope of the kubelet's topology manager: from flags, from the
// kubelet's config files, from the plugin, or from the kubelet's /configz endpoint.

const (
	configzTimeout = 10 * time.Second
	maxConfigz     = 1 << 20
)

// Fixed returns a Source of settings that were given as flags.
func Fixed(settings kubeletconfig.Settings) Source {
	return func(context.Context) (kubeletconfig.Settings, error) { return settings.Complete() }
}

// Files returns a Source that reads the kubelet's --config file and then its --config-dir. Either may be empty.
func Files(file, dir string) Source {
	return func(context.Context) (kubeletconfig.Settings, error) { return kubeletconfig.Read(file, dir) }
}

// Plugin returns what the plugin says of the kubelet, or nil while it is not connected, and a channel that is closed when that changes.
type Plugin func() (*nodefitv1.WatchKubeletResponse, <-chan struct{})

// Reported returns a Source of the settings that the plugin has read. It waits until the plugin is connected.
func Reported(plugin Plugin) Source {
	return func(ctx context.Context) (kubeletconfig.Settings, error) {
		kubelet, changed := plugin()
		for kubelet == nil {
			select {
			case <-ctx.Done():
				return kubeletconfig.Settings{}, ctx.Err()
			case <-changed:
				kubelet, changed = plugin()
			}
		}
		switch {
		case kubelet.GetSettingsProblem() != "":
			return kubeletconfig.Settings{}, errors.New(kubelet.GetSettingsProblem())
		case kubelet.GetTopologyPolicy() == "":
			return kubeletconfig.Settings{}, errors.New("the plugin does not read them: set kubelet.watchState or kubelet.configFile")
		}
		return kubeletconfig.Settings{Policy: kubelet.GetTopologyPolicy(), Scope: kubelet.GetTopologyScope()}.Complete()
	}
}

// Configz returns a Source that reads /configz from the kubelet at hostPort, using the credentials for the API
// server. The kubelet's certificate must be signed by the same authority as the API server's.
func Configz(hostPort string, server *rest.Config) (Source, error) {
	address, valid := configzURL(hostPort)
	if !valid {
		return nil, fmt.Errorf("%q is not a host and a port, such as 192.0.2.1:10250", hostPort)
	}
	config := rest.CopyConfig(server)
	// Always verify the certificate, and against the kubelet's name, not the API server's.
	config.Insecure, config.ServerName = false, ""
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } //nolint:nilnil // That is how to say "no proxy".
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// Do not follow redirects: the bearer token would be sent to their target.
	client := &http.Client{
		Transport: transport, Timeout: configzTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) (kubeletconfig.Settings, error) {
		settings, err := getConfigz(ctx, client, address)
		if err != nil {
			return kubeletconfig.Settings{}, fmt.Errorf("ask the kubelet: %w", err)
		}
		return settings.Complete()
	}, nil
}

// configzURL turns "[192.0.2.1]:10250" into "https://192.0.2.1:10250/configz".
func configzURL(hostPort string) (address string, valid bool) {
	// The chart cannot know the node's IP family, so it always puts the host in brackets. A URL allows them only for IPv6.
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil || host == "" || port == "" {
		return "", false
	}
	address = "https://" + net.JoinHostPort(host, port) + "/configz"
	parsed, err := url.Parse(address)
	return address, err == nil && parsed.Hostname() != "" && parsed.Port() != "" && parsed.Path == "/configz"
}

func getConfigz(ctx context.Context, client *http.Client, address string) (*kubeletconfig.Settings, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // Requests are rare, so keep no connection open.
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", address, response.Status)
	}
	var reply struct {
		Settings *struct {
			Policy string `json:"topologyManagerPolicy"`
			Scope  string `json:"topologyManagerScope"`
		} `json:"kubeletconfig"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxConfigz)).Decode(&reply); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if reply.Settings == nil {
		return nil, errors.New(address + ": the reply has no kubeletconfig")
	}
	return &kubeletconfig.Settings{Policy: reply.Settings.Policy, Scope: reply.Settings.Scope}, nil
}
