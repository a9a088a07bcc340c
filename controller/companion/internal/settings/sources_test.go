package settings_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/companion/internal/settings"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func expect(t *testing.T, source settings.Source, want string) {
	t.Helper()
	if got := fmt.Sprint(source(t.Context())); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestConfigzIsAskedOnlyOverVerifiedTLS(t *testing.T) {
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + " " + r.Header.Get("Authorization") {
		case "/configz Bearer token", "/moved Bearer moved":
			fmt.Fprint(w, `{"kubeletconfig": {"topologyManagerPolicy": "restricted"}}`)
		case "/configz Bearer moved":
			http.Redirect(w, r, "/moved", http.StatusFound)
		case "/configz Bearer empty":
			fmt.Fprint(w, `{}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	kubelet.Config.ErrorLog = log.New(io.Discard, "", 0)
	kubelet.StartTLS()
	defer kubelet.Close()
	trusting := rest.TLSClientConfig{CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubelet.Certificate().Raw})}
	plain := kubelet.Listener.Addr().String()
	asInTheChart := strings.Replace(plain, "127.0.0.1", "[127.0.0.1]", 1)
	for _, c := range []struct {
		address, token string
		tls            rest.TLSClientConfig
		want           string
	}{
		{plain, "token", trusting, "{restricted container}"},
		{asInTheChart, "token", trusting, "{restricted container}"},
		{plain, "other", trusting, "403"},
		{plain, "moved", trusting, "302"},
		{plain, "empty", trusting, "no kubeletconfig"},
		{plain, "token", rest.TLSClientConfig{Insecure: true}, "certificate"},
	} {
		source, err := settings.Configz(c.address, &rest.Config{BearerToken: c.token, TLSClientConfig: c.tls})
		testenv.Require(t, err)
		expect(t, source, c.want)
	}
	for address, valid := range map[string]bool{"[::1]:10250": true, "http://" + plain: false, "127.0.0.1": false, ":10250": false, plain + "/configz": false} {
		if _, err := settings.Configz(address, &rest.Config{}); (err == nil) != valid {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestThePluginsAnswerIsCheckedAndAwaited(t *testing.T) {
	for want, news := range map[string]*nodefitv1.WatchKubeletResponse{
		"{restricted pod}":   {TopologyPolicy: "restricted", TopologyScope: "pod"},
		"no such file":       {SettingsProblem: "no such file"},
		"kubelet.watchState": {},
	} {
		var plugin latest.Value[*nodefitv1.WatchKubeletResponse]
		go plugin.Set(news)
		expect(t, settings.Reported(plugin.Get), want)
	}
}
