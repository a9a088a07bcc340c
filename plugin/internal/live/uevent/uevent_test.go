package uevent

import (
	"encoding/binary"
	"testing"
)

// The hashes are those of systemd's MurmurHash2.
func TestEncode(t *testing.T) {
	const body = "ACTION=add\x00SEQNUM=7\x00SUBSYSTEM=usb\x00DEVTYPE=usb_device\x00TAGS=:seat:\x00"
	message := Event{Add, Properties{"SUBSYSTEM=usb", "DEVTYPE=usb_device", "TAGS=:seat:"}}.encode(7)
	want := []byte("libudev\x00\xfe\xed\xca\xfe")
	for _, size := range []int{40, 40, len(body)} {
		want = binary.NativeEndian.AppendUint32(want, uint32(size))
	}
	want = append(want, "\x05\x77\xc5\xe5"+"\x27\xf8\xf5\x0c"+"\x02\x08\x00\x00\x00\x40\x00\x01"+body...)
	if string(message) != string(want) {
		t.Errorf("got  %q\nwant %q", message, want)
	}
}
