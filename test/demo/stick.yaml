apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: stick}
spec:
  devices:
  - paths: [{path: /run/demo/stick, containerPath: /dev/stick}]
