package plugin_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestPollsWhenInotifyIsExhausted(t *testing.T) {
	t.Parallel()
	if output, inside := testenv.InNamespaces(t, 0); !inside {
		if !strings.Contains(output, "polling instead") {
			t.Errorf("there was no warning in\n%s", output)
		}
		return
	}
	// This limit is the new user namespace's own.
	if err := os.WriteFile("/proc/sys/user/max_inotify_instances", []byte("0"), 0); err != nil {
		testenv.Require(t, &testenv.MissingError{Need: "a user namespace with capabilities", Err: err})
	}
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	r.must(r.kubelet.Restart())
	r.host.Char("/dev/ttyS1", 4, 65)
	r.expect("serial", "/dev/ttyS0", "/dev/ttyS1")
	r.policy("more", virtualSpec)
	r.expect("more", "virtual")
}
