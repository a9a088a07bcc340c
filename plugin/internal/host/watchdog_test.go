package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodefit/nodefit/mocks/fakehost"
)

func TestAReadThatHangsIsNotRepeatedUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, release := NewInventory("/"), make(chan struct{})
		var started atomic.Int32
		read := func(name string) (int32, error) {
			return TimedRead(i, "bus", name, func(Reader) int32 {
				n := started.Add(1)
				<-release
				return n
			})
		}
		began := time.Now()
		for range 3 {
			for n := range 100 {
				if _, err := read(fmt.Sprint(n)); !errors.Is(err, ErrHung) {
					t.Fatalf("got %v", err)
				}
			}
		}
		if waited := time.Since(began); started.Load() != maxHung || waited > 2*time.Second {
			t.Errorf("%d reads were started, in %v", started.Load(), waited)
		}
		if value, err := TimedRead(i, "another bus", "0", func(Reader) int { return 7 }); value != 7 || err != nil {
			t.Errorf("another bus gives %v, %v", value, err)
		}
		close(release)
		<-i.Returned()
		synctest.Wait()
		if n, err := read("0"); err != nil || n != maxHung+1 {
			t.Errorf("once it has returned, a read gives the result of read %d, %v", n, err)
		}
	})
}

func TestAReadThatIsAlwaysSlowStillGivesItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := NewInventory("/")
		slow := func(Reader) string { time.Sleep(3 * readTimeout); return "late" }
		if _, err := TimedRead(i, "bus", "slow", slow); !errors.Is(err, ErrHung) {
			t.Fatalf("got %v", err)
		}
		<-i.Returned()
		if !i.HasSlowRead() {
			t.Error("the late result does not count as a slow read")
		}
		if value, err := TimedRead(i, "bus", "slow", slow); value != "late" || err != nil || i.HasSlowRead() {
			t.Errorf("got %q, %v; is the read still slow: %t", value, err, i.HasSlowRead())
		}
	})
}

func TestADeviceThatHangsCostsOnlyItsOwnFreshness(t *testing.T) {
	h := fakehost.New(t)
	for _, name := range []string{"a", "b", "c"} {
		h.File("/bus/"+name+"/value", name)
	}
	synctest.Test(t, func(t *testing.T) {
		i, release := NewInventory(Root(h.Root)), make(chan struct{})
		defer close(release)
		var b bus[string]
		scan := func(hanging string, want ...string) {
			t.Helper()
			entries, _ := i.root.Reader().entries("/bus")
			b = readEach(i, "/bus", entries, b, func(r Reader, name string, _ *string) (string, bool) {
				if name == hanging {
					<-release
				}
				return r.Text("/bus/" + name + "/value")
			})
			if !slices.Equal(b.items, want) || (hanging != "") != (len(b.faults) == 1 && errors.Is(b.faults[0].Err, ErrHung)) {
				t.Errorf("got %v and %v, want %v", b.items, b.faults, want)
			}
		}
		scan("", "a", "b", "c")
		h.Remove("/bus/c/value")
		scan("a", "a", "b")

		// Other hardware in its place must not pass for it.
		if err := os.Rename(filepath.Join(h.Root, "bus/a"), filepath.Join(h.Root, "old")); err != nil {
			t.Fatal(err)
		}
		h.File("/bus/a/value", "other")
		scan("a", "b")
	})
}
