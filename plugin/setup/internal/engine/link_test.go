package engine_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

var (
	portLink = fakehost.PCIPath(port) + "/net/ens0f0"
	acceptRA = "/proc/sys/net/ipv6/conf/ens0f0/accept_ra"
)

// What [rig.requireLinks] sees.
const (
	untouched = "0x1002 1 1500"
	jumbo     = "0x1003 0 9000 9000 9000"
)

// lowerPort gives the first port the settings of a link that nobody has configured.
func (r *rig) lowerPort() {
	r.kernel.File(portLink+"/flags", "0x1002\n")
	r.kernel.File(acceptRA, "1\n")
}

// requireLinks checks the first port's flags, accept_ra and MTU, and then the MTUs of its VFs.
func (r *rig) requireLinks(want string) {
	r.Helper()
	mtus, err := filepath.Glob(r.kernel.Path(fakehost.PCIPath(port) + "/virtfn*/net/*/mtu"))
	r.must(err)
	var values []string
	for _, file := range append([]string{r.kernel.Path(portLink + "/flags"), r.kernel.Path(acceptRA), r.kernel.Path(portLink + "/mtu")}, mtus...) {
		value, err := os.ReadFile(file)
		r.must(err)
		values = append(values, strings.TrimSpace(string(value)))
	}
	if got := strings.Join(values, " "); got != want {
		r.Fatalf("the links have %q, want %q", got, want)
	}
}

func withMTU(mtu int) string {
	return fmt.Sprintf(`"virtualFunctions": [{"pci": {"physicalFunctions": ["ens0f0"]}, "count": 2, "mtu": %d}]`, mtu)
}

func TestLinksAreSetBeforeVFsAreMadeAndPutBackAfter(t *testing.T) {
	r := newRig(t)
	r.lowerPort()
	r.applied(withMTU(9000))
	r.requireLinks(jumbo)
	want := []string{"ens0f0 accept_ra=0", "ens0f0 flags=0x1003", "ens0f0 mtu=9000", port + " sriov_drivers_autoprobe=0"}
	if writes := r.kernel.takeWrites(); !slices.Equal(writes[:len(want)], want) {
		t.Errorf("the writes are %q, and should begin with %q", writes, want)
	}

	t.Log("Another MTU waits for holders, and none means the earlier one.")
	r.holders = map[string][]string{vf1: {"pod default/router"}}
	r.offer(withMTU(0))
	r.await("a", setup.Waiting, "to change the MTU of "+port+" from 9000 to 1500, it waits for pod default/router")
	r.requireNoWrites()
	r.holders = nil
	r.await("a", setup.Applied, "")
	r.requireLinks("0x1003 0 1500 1500 1500")

	r.offer(withMTU(10000))
	r.await("a", setup.Failed, "ip -d link show ens0f0")
	r.offer(withMTU(9000), withMTU(4000))
	r.await("b", setup.Refused, "the MTU of "+port+" is left alone")
	r.offer(withMTU(9000))
	r.await("a", setup.Applied, "")
	r.offer()
	r.awaitNoSetups()
	r.requireLinks(untouched)
}

func TestLinksAreSetAndPutBackAfterAKillBetweenAnyTwoWrites(t *testing.T) {
	r := quietRig(t)
	r.lowerPort()
	for writes, killed := 0, true; killed; writes++ {
		r.set(withMTU(9000))
		killed = r.bootUntilKilled(writes)
		r.set("")
		r.must(r.boot())
		r.requireLinks(untouched)

		r.set(withMTU(9000))
		r.bootUntilKilled(writes)
		r.must(r.boot())
		r.requireLinks(jumbo)
		r.set("")
		r.bootUntilKilled(writes)
		r.must(r.boot())
		r.requireLinks(untouched)
	}
}

func TestADeletionLeavesAloneALinkThatOthersHaveTakenOver(t *testing.T) {
	r := quietRig(t)
	r.lowerPort()
	r.set(strings.Replace(withMTU(9000), `"count"`, `"allowUplink": true, "count"`, 1))
	r.must(r.boot())
	r.kernel.DefaultRoute("ens0f0")
	r.kernel.File(portLink+"/mtu", "4000\n")
	r.set("")
	r.must(r.boot())
	r.requireLinks("0x1003 0 4000")
}

func TestTheUplinksMTUNeedsAllowUplink(t *testing.T) {
	r := newRig(t)
	r.start()
	r.offer(`"virtualFunctions": [{"pci": {"physicalFunctions": ["eno1"]}, "count": 0, "mtu": 9000}]`)
	r.await("a", setup.Refused, "the MTU of "+fakehost.UplinkAddress+" is left alone: the host uses it")
	r.requireNoWrites()
}

func TestALinkThatTheHostUsesIsSetUpOnlyWithAllowUplinkAndKeepsItsRouters(t *testing.T) {
	r := quietRig(t)
	r.set(withMTU(0))
	r.must(r.boot())
	r.kernel.DefaultRoute("ens0f0")
	r.lowerPort()
	r.must(r.boot())
	r.requireLinks(untouched + " 1500 1500")

	r.set(strings.Replace(withMTU(0), `"count"`, `"allowUplink": true, "count"`, 1))
	r.must(r.boot())
	r.requireLinks("0x1003 1 1500 1500 1500")
}

func TestTheNetworkManagerIsToldBeforeVFsAreMade(t *testing.T) {
	for networkd, wantHeld := range map[string]bool{"an old program": true, "it knows ID_NET_MANAGED_BY": false} {
		t.Run(networkd, func(t *testing.T) {
			r := quietRig(t)
			r.kernel.File("/run/udev/control", "")
			r.kernel.File("/run/systemd/netif/state", "")
			r.kernel.File("/usr/lib/systemd/systemd-networkd", networkd)
			rules := r.kernel.Path("/run/udev/rules.d")
			var rule []byte
			r.kernel.intercept(func(write string) (err error) {
				if write == port+" sriov_numvfs=2" {
					rule, err = os.ReadFile(rules + "/99-z-nodefit-" + port + ".rules")
				}
				return err
			})
			r.set(vfs(2))
			r.must(r.boot())
			if !strings.Contains(string(rule), "NM_UNMANAGED") || strings.Contains(string(rule), "ID_RENAMING") != wantHeld {
				t.Errorf("the rule is %q", rule)
			}
			r.set("")
			r.must(r.boot())
			if left, err := os.ReadDir(rules); len(left) > 0 || err != nil {
				t.Errorf("the rules are %v: %v", left, err)
			}
		})
	}
}

func TestARuleThatCannotBeRemovedIsTriedAgain(t *testing.T) {
	r := newRig(t)
	rule := "/run/udev/rules.d/99-z-nodefit-" + port + ".rules"
	r.kernel.File(rule+"/obstacle", "") // A directory that is not empty cannot be removed.
	r.start()
	r.offer(vfs(2))
	r.await("a", setup.Applied, "")
	r.offer()
	r.awaitNoSetups()

	r.must(os.Remove(r.kernel.Path(rule + "/obstacle")))
	r.eventually(func() error {
		if _, err := os.Stat(r.kernel.Path(rule)); err == nil {
			return errors.New("the rule is still there")
		}
		return nil
	})
}

func TestARenamedLinkKeepsItsVFs(t *testing.T) {
	r := quietRig(t)
	r.set(strings.Replace(vfs(2), `"addresses": ["`+port, `"physicalFunctions": ["ens0f0`, 1))
	r.must(r.boot())
	r.kernel.takeWrites()
	r.kernel.SetLink(port, fakehost.Link{Name: "lan"})
	r.must(r.boot())
	r.requireNoWrites()

	t.Log("After a reboot too, and when another link takes the name.")
	r.kernel.reboot("second")
	r.must(r.boot())
	r.requireChanges(twoVFs)
	r.kernel.SetLink(otherPort, fakehost.Link{Name: "ens0f0"})
	r.must(r.boot())
	r.requireChanges(twoVFs)
}
