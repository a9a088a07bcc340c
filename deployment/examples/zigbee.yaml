# A Zigbee stick with a CP210x bridge, always at /dev/zigbee. lsusb shows the IDs of yours.
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata:
  name: zigbee
spec:
  devices:
  - usb: {vendors: ["10c4"], products: ["ea60"]}
    expose: [tty]
    containerPath: /dev/zigbee
