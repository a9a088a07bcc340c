// Package uevent sends the events that libudev expects from udev.
package uevent

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

// Action is what has happened to a device.
type Action string

// The actions.
const (
	Add    Action = "add"
	Remove Action = "remove"
)

// Properties describe a device, each as KEY=value.
type Properties []string

// Get returns a property's value, or "".
func (p Properties) Get(key string) string {
	for _, property := range p {
		if name, value, _ := strings.Cut(property, "="); name == key {
			return value
		}
	}
	return ""
}

// Event is one message.
type Event struct {
	Action     Action
	Properties Properties
}

// udevGroup is the netlink group of udev's events. The kernel's own events use group 1.
const udevGroup = 2

// Send broadcasts events in a network namespace. libudev takes them only if sender is root in the listener's user namespace. No listener
// can make Send wait.
func Send(namespace *os.File, sender proc.Owner, events []Event) error {
	return proc.OnSpareThread(func() error {
		if err := proc.Enter(namespace); err != nil {
			return err
		}
		socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		defer unix.Close(socket)
		credentials := unix.UnixCredentials(&unix.Ucred{Pid: int32(os.Getpid()), Uid: sender.UID, Gid: sender.GID})
		group := &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: udevGroup}
		for _, event := range events {
			// The time makes a sequence number that keeps growing when the plugin restarts.
			err := unix.Sendmsg(socket, event.encode(time.Now().UnixMicro()), credentials, group, 0)
			// A copy goes to the kernel, which may refuse it after the broadcast.
			if err != nil && !errors.Is(err, unix.ECONNREFUSED) {
				return os.NewSyscallError("sendmsg", err)
			}
		}
		return nil
	})
}

// encode returns the message: systemd's monitor_netlink_header, and then the properties. Listeners filter by the hashes in the header.
func (e Event) encode(sequence int64) []byte {
	const magic, headerSize = 0xfeedcafe, 40
	properties := append([]string{"ACTION=" + string(e.Action), "SEQNUM=" + strconv.FormatInt(sequence, 10)}, e.Properties...)
	body := strings.Join(properties, "\x00") + "\x00"

	message := binary.BigEndian.AppendUint32([]byte("libudev\x00"), magic)
	message = binary.NativeEndian.AppendUint32(message, headerSize)
	message = binary.NativeEndian.AppendUint32(message, headerSize) // where the properties start
	message = binary.NativeEndian.AppendUint32(message, uint32(len(body)))
	message = binary.BigEndian.AppendUint32(message, murmur2(e.Properties.Get("SUBSYSTEM")))
	message = binary.BigEndian.AppendUint32(message, murmur2(e.Properties.Get("DEVTYPE")))
	message = binary.BigEndian.AppendUint64(message, bloom(e.Properties.Get("TAGS")))
	return append(message, body...)
}

// bloom returns the Bloom filter of tags such as ":seat:uaccess:". As in libudev, a tag sets 4 of the 64 bits, each chosen by 6 bits of
// its hash.
func bloom(tags string) uint64 {
	var bits uint64
	for tag := range strings.SplitSeq(tags, ":") {
		if tag == "" {
			continue
		}
		hash := murmur2(tag)
		for i := range 4 {
			bits |= 1 << (hash >> (6 * i) & 63)
		}
	}
	return bits
}

// murmur2 is MurmurHash2 with a seed of 0. It is 0 for "", as the header wants for a missing property.
func murmur2(text string) uint32 {
	const m = 0x5bd1e995
	data := []byte(text)
	hash := uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.NativeEndian.Uint32(data) * m
		hash = hash*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= m
	}
	hash = (hash ^ hash>>13) * m
	return hash ^ hash>>15
}
