package soak

import (
	"fmt"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// The soak plugs five made-up USB sticks in and out. It also has one device file that is always there, for several pods to share. This file
// numbers that hardware, and maps it to and from the device IDs under which the plugin advertises it.

// A stick is the index of a USB stick, from 0 to 4, or else sharedStick or noStick.
type stick int

const (
	noStick stick = -1
	// anonymous is the stick with no serial number. Its ID names its port, so it is always plugged into anonymousPort.
	anonymous stick = 4
	// sharedStick is the index after the last USB stick. It stands for sharedFile, which is never unplugged.
	sharedStick stick = sticks
)

const (
	// sticks is how many USB devices there are.
	sticks        = 5
	anonymousPort = "2-1"
	// ttySuffix follows a stick's ID when a policy selects the stick's device file by its path, as in usb:S1/1.0-ttyUSB0.
	ttySuffix  = "/1.0-ttyUSB0"
	sharedFile = "/dev/shared"
)

// A number is a minor device number. A stick that is plugged in gets the lowest free one, and the name ttyUSB<number>, so the numbers 0 to
// 4 pass from stick to stick. sharedFile always has sharedNumber.
type number uint32

const (
	// major is the major number of all these device files. It is reserved for local use, so the kernel gives it to no driver.
	major               = 120
	sharedNumber number = sticks
)

func (s stick) serial() string {
	if s == anonymous {
		return ""
	}
	return fmt.Sprintf("S%d", s)
}

// id returns the ID under which the plugin advertises the stick, such as usb:S1.
func (s stick) id() string {
	switch s {
	case anonymous:
		return "usb@" + anonymousPort
	case sharedStick:
		return sharedFile
	default:
		return "usb:" + s.serial()
	}
}

// device returns the grant without the number of its share: the ID /dev/shared::2 becomes /dev/shared. A grant is the resource and the ID
// that a pod was given.
func (g grant) device() grant {
	id, _ := deviceid.Split(g.ID)
	return grant{g.Resource, id}
}

// stick returns the hardware that a grant's ID names.
func (g grant) stick() stick {
	id := g.device().ID
	for which := range sharedStick + 1 {
		if id == which.id() || id == which.id()+ttySuffix {
			return which
		}
	}
	return noStick
}
