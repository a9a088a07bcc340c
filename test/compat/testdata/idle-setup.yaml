# A HostSetup brings out the metrics of host setup. This one selects no node, so that nothing changes the real machine.
apiVersion: nodefit.io/v1alpha1
kind: HostSetup
metadata: {name: idle}
spec:
  nodeSelector: {matchLabels: {example.com/absent: "true"}}
  virtualFunctions:
  - pci: {addresses: ["ffff:ff:00.0"]}
    count: 1
