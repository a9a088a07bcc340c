# Any USB camera, with its video and media nodes. Add sound to expose for its microphone.
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata:
  name: camera
spec:
  devices:
  - usb: {classes: ["0e"]}
    expose: [video]
