package checkpoint_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	testenv.Require(t, os.MkdirAll(filepath.Dir(path), 0o750))
	testenv.Require(t, os.WriteFile(path, []byte(content), 0o600))
}

// withFiles returns a kubelet with one allocation and three claims, in the forms that Kubernetes 1.34 writes.
func withFiles(t *testing.T) checkpoint.Kubelet {
	t.Helper()
	k := checkpoint.Kubelet{DevicePluginDir: t.TempDir(), RootDir: t.TempDir()}
	reply, err := proto.Marshal(&deviceplugin.ContainerAllocateResponse{
		Annotations: map[string]string{"key": "receipt"},
		Devices:     []*deviceplugin.DeviceSpec{{HostPath: "/link", ContainerPath: "/dev/z"}},
		CdiDevices:  []*deviceplugin.CDIDevice{{Name: "nodefit.io/device=x"}},
	})
	testenv.Require(t, err)
	encoded, err := json.Marshal(reply)
	testenv.Require(t, err)
	write(t, k.DevicePluginDir+"/kubelet_internal_checkpoint", fmt.Sprintf(`{"Data":{"PodDeviceEntries":[{"PodUID":"one","ContainerName":"main",
"ResourceName":"nodefit.io/p","DeviceIDs":{"0":["b","a"],"1":["b"]},"AllocResp":%s}],"RegisteredDevices":{}},"Checksum":1}`, encoded))
	write(t, k.RootDir+"/dra_manager_state", fmt.Sprintf(`{"Data":%q,"Checksum":1}`, `{"ClaimInfoStateList":[
{"ClaimUID":"prepared","ClaimName":"a","Namespace":"ns","PodUIDs":{"two":{},"gone":{}},"DriverState":{"nodefit.io":{"Devices":[{"DeviceName":"d","CDIDeviceIDs":["a.io/b=c"]}]}}},
{"ClaimUID":"waiting","ClaimName":"b","Namespace":"ns","PodUIDs":{"two":{}},"DriverState":{"nodefit.io":{"Devices":null}}},
{"ClaimUID":"theirs","ClaimName":"c","Namespace":"ns","PodUIDs":{"three":{}},"DriverState":{"gpu.example.com":{}}}]}`))
	for _, file := range []string{"one/userns", "two/etc-hosts", "three/etc-hosts"} {
		write(t, k.RootDir+"/pods/"+file, "")
	}
	return k
}

func TestRead(t *testing.T) {
	got, err := withFiles(t).Read()
	want := checkpoint.State{
		Allocations: []checkpoint.Allocation{{
			PodUID: "one", Container: "main", Resource: "nodefit.io/p", Shares: []string{"a", "b"},
			Annotations: map[string]string{"key": "receipt"}, ContainerPaths: []string{"/dev/z"}, CDINames: []string{"nodefit.io/device=x"},
		}},
		Claims: map[string]checkpoint.Claim{
			"prepared": {Namespace: "ns", Name: "a", PodUIDs: []string{"gone", "two"}, Prepared: true, CDINames: []string{"a.io/b=c"}},
			"waiting":  {Namespace: "ns", Name: "b", PodUIDs: []string{"two"}},
		},
		Pods: map[string]checkpoint.Pod{"one": {UserNamespace: true}, "two": {}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestOnlyAMissingCheckpointIsKnownToBeEmpty(t *testing.T) {
	got, err := checkpoint.Kubelet{DevicePluginDir: t.TempDir(), RootDir: t.TempDir()}.Read()
	if diff := cmp.Diff(checkpoint.State{Allocations: []checkpoint.Allocation{}}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestADamagedFileIsUnknownAndLeavesTheOtherKnown(t *testing.T) {
	k := withFiles(t)
	write(t, k.DevicePluginDir+"/kubelet_internal_checkpoint", `{"Data":`)
	if got, err := k.Read(); err == nil || got.Allocations != nil || len(got.Claims) != 2 {
		t.Errorf("with a damaged checkpoint, there is %+v, %v", got, err)
	}
	k = withFiles(t)
	write(t, k.RootDir+"/dra_manager_state", `{"Data":"{"}`)
	if got, err := k.Read(); err == nil || got.Claims != nil || len(got.Allocations) != 1 {
		t.Errorf("with damaged claims, there is %+v, %v", got, err)
	}
}
