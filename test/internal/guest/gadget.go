package guest

import (
	"context"
	"fmt"
)

// A Gadget is a USB device that the guest's own kernel emulates, with its USB gadget framework. It is always at the same port, of a bus of
// its own. Unlike a [Stick], it can come back as another product or with other device files. There is one at a time.
type Gadget struct {
	// Vendor and Product have four hexadecimal digits.
	Vendor, Product string
	Serial          string
	// Modems is how many serial ports it has, from /dev/ttyACM0 on. It needs at least one.
	Modems int
}

const gadgetDir = "/sys/kernel/config/usb_gadget/test"

// PlugGadget plugs a gadget in, and waits until udev has seen all its files. The script describes the gadget in configfs, with one ACM
// function for each serial port. Its last line attaches the gadget to a dummy USB controller, which is what plugs it in.
func (g *Guest) PlugGadget(ctx context.Context, d Gadget) error {
	if _, err := g.Shell(ctx, fmt.Sprintf(`modprobe --all dummy_hcd libcomposite usb_f_acm
		mountpoint --quiet /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
		mkdir -p %[1]s/strings/0x409 %[1]s/configs/only.1
		cd %[1]s
		echo 0x%s >idVendor
		echo 0x%s >idProduct
		echo %s >strings/0x409/serialnumber
		rm -f configs/only.1/acm.*
		for n in $(seq %d); do
			mkdir -p functions/acm.$n
			ln -s functions/acm.$n configs/only.1/
		done
		echo dummy_udc.0 >UDC`, gadgetDir, d.Vendor, d.Product, d.Serial, d.Modems)); err != nil {
		return err
	}
	return g.awaitModems(ctx, d.Modems)
}

// UnplugGadget pulls the gadget, if there is one, and waits until udev has seen it go.
func (g *Guest) UnplugGadget(ctx context.Context) error {
	if _, err := g.Shell(ctx, fmt.Sprintf("if grep --quiet --no-messages . %[1]s/UDC; then echo >%[1]s/UDC; fi", gadgetDir)); err != nil {
		return err
	}
	return g.awaitModems(ctx, 0)
}

// awaitModems waits until udev's database has n entries with the major number 166, which is that of /dev/ttyACM*.
func (g *Guest) awaitModems(ctx context.Context, n int) error {
	return g.Await(ctx, fmt.Sprintf("test $(find /run/udev/data -name 'c166:*' | wc -l) = %d", n))
}
