# A USB Coral. Its first user loads its firmware, and it comes back with other IDs under another number:
# so both are selected, and the running container follows it.
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata:
  name: coral
spec:
  devices:
  - usb: {vendors: ["1a6e"], products: ["089a"]}
  - usb: {vendors: ["18d1"], products: ["9302"]}
