package kubeletconfig_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/kubeletconfig"
)

func expect(t *testing.T, file, dir, want string) {
	t.Helper()
	if got := fmt.Sprint(kubeletconfig.Read(file, dir)); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestFilesAreLayeredAsByTheKubelet(t *testing.T) {
	root := t.TempDir()
	file, dir := filepath.Join(root, "config.yaml"), filepath.Join(root, "conf.d")
	write := func(name, content string) {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const header = "kind: KubeletConfiguration\n"
	write("conf.d/ignored.yaml", header+"topologyManagerPolicy: restricted")
	expect(t, "", dir, "has no .conf file")
	expect(t, file, dir, "no such file")
	write("config.yaml", "kind: Config")
	expect(t, file, dir, "config.yaml: is not a KubeletConfiguration")
	write("config.yaml", header)
	expect(t, file, dir, "{none container}")
	write("config.yaml", "\ufeffkind: KubeletConfiguration\r\ntopologyManagerScope: pod\r\ntopologyManagerPolicy: none\r\n")
	write("conf.d/10.conf", header+"topologyManagerPolicy: best-effort")
	write("conf.d/20/a.conf", `{"kind": "KubeletConfiguration", "topologyManagerPolicy": "single-numa-node"}`)
	expect(t, file, dir, "{single-numa-node pod}")
	write("conf.d/30.conf", header+"topologyManagerScope: node")
	expect(t, file, dir, `30.conf: the topology manager's scope is "node"`)
}
