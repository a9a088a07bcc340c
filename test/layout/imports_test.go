// Package layout_test checks what each program is built from.
package layout_test

import (
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const module = "github.com/nodefit/nodefit/"

// A ban names a tree of packages that a program must not import, directly or not.
type ban struct{ tree, reason string }

var (
	neverShipped = []ban{
		{module + "internal/testing", "only tests use it"},
		{module + "mocks", "only tests use it"},
		{module + "test", "only tests use it"},
		{"golang.org/x/crypto/x509roots", "only a release's build uses it"},
		{"github.com/google/go-containerregistry/pkg/v1/layout", "only a release's build uses it"},
	}
	noAPIServer = []ban{
		{"k8s.io/client-go", "it holds no API token"},
		{"k8s.io/apimachinery", "it holds no API token, and must stay small"},
		{"sigs.k8s.io/controller-runtime", "it holds no API token"},
		{module + "controller", "it holds no API token, and listens on no TCP port"},
		{"github.com/prometheus/client_golang", "it listens on no TCP port"},
	}
	noHost    = ban{module + "plugin", "it does not read the host's hardware"}
	noKubelet = ban{"k8s.io/kubelet", "it does not talk to a kubelet"}
)

// bans has the "Never" column of docs/architecture.md, as far as imports can show it.
var bans = map[string][]ban{
	"nodefit-plugin": append([]ban{{module + "plugin/setup", "it never changes the host's hardware"}}, noAPIServer...),
	"nodefit-setup":  append([]ban{noKubelet, {"google.golang.org/grpc", "it serves nothing, and must stay small"}, {"net/http", "it listens on no TCP port"}}, noAPIServer...),
	"nodefit-companion": {
		noHost,
		{module + "controller/internal/node", "it never writes a Node"},
		{module + "controller/internal/fleet", "it reads no pods, and no other node's reports"},
		{module + "controller/manager", "it never writes a Node"},
		{"k8s.io/client-go/kubernetes", "it reads no pods, and typed clients would double its size"},
		{"k8s.io/api/core", "its types would cost every node megabytes of memory"},
		{"github.com/gogo/protobuf", "a second protobuf library would cost every node a megabyte of memory"},
	},
	"nodefit-controller": {
		noHost, noKubelet,
		{module + "controller/companion", "it touches no host"},
		{module + "proto", "it touches no host"},
		{"k8s.io/client-go/kubernetes", "typed clients would add half to its size"},
	},
	"kubectl-nodefit": {
		noHost, noKubelet,
		{module + "controller/manager", "logic that both need belongs in controller/internal"},
		{module + "controller/companion", "logic that both need belongs in controller/internal"},
	},
}

func TestNoProgramImportsWhatItMustNeverDo(t *testing.T) {
	top, err := testenv.Path()
	testenv.Require(t, err)
	programs, err := filepath.Glob(filepath.Join(top, "cmd", "*"))
	testenv.Require(t, err)
	if len(programs) != len(bans) {
		t.Fatalf("there are %d programs in cmd, and bans for %d", len(programs), len(bans))
	}
	for program, own := range bans {
		list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./"+path.Join("cmd", program))
		list.Dir = top
		out, err := list.Output()
		testenv.Require(t, err)
		for line := range strings.Lines(string(out)) {
			importer, imports, _ := strings.Cut(line, " ")
			for imported := range strings.FieldsSeq(imports) {
				for _, b := range append(own, neverShipped...) {
					if within(imported, b.tree) && !within(importer, b.tree) {
						t.Errorf("%s must not import %s, since %s; but %s does", program, imported, b.reason, importer)
					}
				}
			}
		}
	}
}

func within(pkg, tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") }
