package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"time"

	"golang.org/x/sys/unix"
)

// Each container of the soak test runs a witness. It looks at which device numbers the container can reach, and appends what it sees, a
// sighting, to a journal that all containers share. The test then judges the journal.

// Paths in a container.
const (
	stickPath   = "/dev/stick"
	witnessDir  = "/testimony" // shared by all containers
	journalName = "journal"
	// The kubelet makes this file just before it asks the runtime for the container.
	terminationLog = "/dev/termination-log"
)

// A container's environment variables. The DevicePolicy sets the first three when the device is allocated: its resource, its ID, and how
// many containers may hold it at once.
const (
	resourceVariable = "RESOURCE"
	deviceVariable   = "DEVICE"
	sharesVariable   = "SHARES"
	// claimVariable holds the name of the pod's claim, or ownClaim if the claim is from a template.
	claimVariable = "CLAIM"
	ownClaim      = "its own"
)

const (
	lookPause = 50 * time.Millisecond
	// heartbeat is how often a witness writes to the journal while nothing changes.
	heartbeat = time.Second
)

// A holder is a container that was given a USB stick. Told and Grant should agree. Each is a resource name and a device ID.
type holder struct {
	Pod, UID, Claim string
	// Told is the device that nodefit names in the container's variables.
	Told grant
	// Shared is true if its policy let several containers hold the stick.
	Shared bool
	// Grant is what the kubelet or the scheduler had given to the pod when the sighting's container started. A witness notes it only in
	// its first sighting. Neither the kubelet nor the scheduler keeps a grant for a pod that was force-deleted.
	Grant grant
}

func (h holder) byClaim() bool { return h.Claim != "" }

// A reach says which devices a container can get at: through its device file, and through its cgroup's rules. A number is a minor device
// number, since all the soak's device files have the same major one.
type reach struct {
	// File is the number of the file at stickPath, if there is one. Usable is true if the file may be read and written.
	File   *number
	Usable bool
	// Allowed lists the numbers that the cgroup lets the container read or write.
	Allowed []number
}

// A sighting is one line of the journal: a holder, and what it could reach at one look.
type sighting struct {
	holder
	reach
	// Created is when the kubelet asked for the container. From and To are when the look began and ended.
	Created, From, To time.Time
	// Start is true for a container's first sighting. Rivals then lists the other running containers that had the same stick.
	Start  bool
	Rivals []holder
}

// Witness notes in the journal which device numbers the container has, from its start until it is killed. Meanwhile it holds a lock on a
// file that is named after its stick. A container that starts with the same stick finds that lock, so every overlap is seen, however short.
// Witness returns only on an error.
func Witness(pod, uid string) error {
	signal.Ignore(unix.SIGTERM) // A pod that is being deleted keeps its device to the end of its grace period.
	terminationLogInfo, err := os.Stat(terminationLog)
	if err != nil {
		return err
	}
	seen := sighting{Created: terminationLogInfo.ModTime(), holder: holder{
		Pod: pod, UID: uid, Claim: os.Getenv(claimVariable),
		Told: grant{os.Getenv(resourceVariable), os.Getenv(deviceVariable)}, Shared: os.Getenv(sharesVariable) != "1",
	}}
	journal, err := os.OpenFile(filepath.Join(witnessDir, journalName), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer journal.Close()
	lock, err := os.CreateTemp(witnessDir, lockPattern(seen.Told.stick()))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := recordStart(seen, journal, lock); err != nil {
		return err
	}
	if seen.Told == (grant{}) { // This is checked only now, so that the journal shows such a container too.
		return errors.New("the container was given no device")
	}
	return keepWatch(seen, journal)
}

// recordStart appends a container's first sighting to the journal. It finds the rivals by their lock files, and then locks the container's
// own file, so that later containers find this one.
func recordStart(seen sighting, journal, lock *os.File) error {
	seen.Start = true
	if err := seen.look(); err != nil {
		return err
	}
	// Only one container at a time gets past this lock on the journal, so none finds a lock file that is half written.
	err := unix.Flock(int(journal.Fd()), unix.LOCK_EX)
	if err != nil {
		return err
	}
	seen.Rivals, err = runningHolders(seen.Told.stick())
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(lock).Encode(seen.holder), unix.Flock(int(lock.Fd()), unix.LOCK_EX)); err != nil {
		return err
	}
	// Note what the kubelet's checkpoint says now, for this container and for each rival.
	content, err := os.ReadFile(checkpointFile)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	kubelet, err := parseCheckpoint(content)
	if err != nil {
		return err
	}
	seen.Grant = kubelet.grants[seen.UID]
	for i := range seen.Rivals {
		seen.Rivals[i].Grant = kubelet.grants[seen.Rivals[i].UID]
	}
	return errors.Join(json.NewEncoder(journal).Encode(seen), unix.Flock(int(journal.Fd()), unix.LOCK_UN))
}

// runningHolders returns the running containers that have a stick. A lock file that is still locked belongs to such a container, and holds
// its description.
func runningHolders(which stick) (holders []holder, err error) {
	names, err := filepath.Glob(filepath.Join(witnessDir, lockPattern(which)))
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		lock, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			var h holder
			err = json.NewDecoder(lock).Decode(&h)
			holders = append(holders, h)
		}
		if err := errors.Join(err, lock.Close()); err != nil {
			return nil, err
		}
	}
	return holders, nil
}

// lockPattern matches the lock files of the containers that have had a stick.
func lockPattern(which stick) string { return fmt.Sprintf("stick%d-*.lock", which) }

// keepWatch writes to the journal at each change of what the container has, and at each heartbeat.
func keepWatch(seen sighting, journal *os.File) error {
	var lastWritten sighting
	for {
		if err := seen.look(); err != nil {
			return err
		}
		if !reflect.DeepEqual(seen.reach, lastWritten.reach) || time.Since(lastWritten.To) >= heartbeat {
			if err := json.NewEncoder(journal).Encode(seen); err != nil {
				return err
			}
			lastWritten = seen
		}
		time.Sleep(lookPause)
	}
}

// look finds out what the container has now.
func (s *sighting) look() error {
	s.From, s.reach = time.Now(), reach{}
	var file unix.Stat_t
	if err := unix.Stat(stickPath, &file); err == nil {
		device := uint64(file.Rdev) //nolint:unconvert // It is narrower on some architectures.
		if unix.Major(device) != major {
			return fmt.Errorf("%s has the major number %d", stickPath, unix.Major(device))
		}
		s.File = new(number(unix.Minor(device)))
		s.Usable = unix.Access(stickPath, unix.R_OK|unix.W_OK) == nil
	} else if !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("%s: %w", stickPath, err)
	}
	for n := range sharedNumber + 1 { // sharedNumber is the highest number that the soak uses.
		allowed, err := isAllowed(n)
		if err != nil {
			return fmt.Errorf("try the number %d: %w", n, err)
		}
		if allowed {
			s.Allowed = append(s.Allowed, n)
		}
	}
	s.To = time.Now()
	return nil
}

// isAllowed reports whether the container's cgroup allows a device number. It makes a file with that number, and tries it.
// The cgroup judges access(2) as it does open(2), but no driver is called, and no module is loaded for lack of one.
func isAllowed(n number) (bool, error) {
	path := fmt.Sprint("/dev/probe-", n)
	switch err := unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(major, uint32(n)))); {
	case errors.Is(err, unix.EPERM): // The cgroup denies even making the file.
		return false, nil
	case err != nil && !errors.Is(err, unix.EEXIST):
		return false, err
	}
	for _, mode := range []uint32{unix.R_OK, unix.W_OK} { // EPERM is the cgroup's refusal. Either kind of access counts as allowed.
		if err := unix.Access(path, mode); !errors.Is(err, unix.EPERM) {
			return err == nil, err
		}
	}
	return false, nil
}
