// reopen VENDOR opens each of a vendor's USB devices as it arrives, and prints its product ID and the serial number that the
// device itself answers with. It neither polls nor tries twice, so it needs udev's event, and the device file before that.
#include <libusb.h>
#include <stdio.h>
#include <stdlib.h>

static libusb_device *arrived;

// libusb allows no transfer in here.
static int on_hotplug(libusb_context *context, libusb_device *device, libusb_hotplug_event event, void *data) {
	if (event == LIBUSB_HOTPLUG_EVENT_DEVICE_ARRIVED)
		arrived = libusb_ref_device(device);
	else
		puts("left");
	return 0;
}

static void must(int result, const char *step) {
	if (result < 0) {
		printf("%s: %s\n", step, libusb_error_name(result));
		exit(1);
	}
}

static void identify(libusb_device *device) {
	struct libusb_device_descriptor descriptor;
	libusb_device_handle *handle;
	unsigned char serial[64];
	int result;
	must(libusb_get_device_descriptor(device, &descriptor), "describe");
	must(libusb_open(device, &handle), "open");
	do // libusb waits for a second, which is not always enough under emulation.
		result = libusb_get_string_descriptor_ascii(handle, descriptor.iSerialNumber, serial, sizeof serial);
	while (result == LIBUSB_ERROR_TIMEOUT);
	must(result, "ask for the serial number");
	libusb_close(handle);
	printf("opened %04x %s\n", descriptor.idProduct, serial);
}

int main(int argc, char **argv) {
	unsigned vendor;
	if (argc != 2 || sscanf(argv[1], "%x", &vendor) != 1)
		return 2;
	setlinebuf(stdout);
	must(libusb_init(NULL), "start libusb");
	must(libusb_hotplug_register_callback(NULL, LIBUSB_HOTPLUG_EVENT_DEVICE_ARRIVED | LIBUSB_HOTPLUG_EVENT_DEVICE_LEFT,
		LIBUSB_HOTPLUG_ENUMERATE, vendor, LIBUSB_HOTPLUG_MATCH_ANY, LIBUSB_HOTPLUG_MATCH_ANY, on_hotplug, NULL, NULL), "listen");
	for (;;) {
		while (!arrived)
			must(libusb_handle_events(NULL), "wait");
		libusb_device *device = arrived;
		arrived = NULL;
		identify(device);
		libusb_unref_device(device);
	}
}
