package soak

import (
	"fmt"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// A stick is one of the USB devices, or else sharedStick or noStick.
type stick int

const (
	noStick stick = -1
	// anonymous has no serial, so it is known by its port and always uses that port.
	anonymous stick = 4
	// sharedStick stands for sharedFile, which is never unplugged.
	sharedStick stick = sticks
)

const (
	// sticks is how many USB devices there are.
	sticks        = 5
	anonymousPort = "2-1"
	// ttySuffix is appended to a stick's ID when a glob offers the stick's device file.
	ttySuffix  = "/1.0-ttyUSB0"
	sharedFile = "/dev/shared"
)

// A number is a minor device number. The lower ones pass from stick to stick, along with the names ttyUSB<number>.
type number uint32

const (
	// major is reserved for local use, and the kernel gives it to no driver.
	major               = 120
	sharedNumber number = sticks
)

func (s stick) serial() string {
	if s == anonymous {
		return ""
	}
	return fmt.Sprintf("S%d", s)
}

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

// device returns the grant, which is a resource and the ID that a pod was given of it, without its share's number.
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
