---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: hostsetups.nodefit.io
spec:
  group: nodefit.io
  names:
    categories:
    - nodefit
    kind: HostSetup
    listKind: HostSetupList
    plural: hostsetups
    singular: hostsetup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.applied
      name: Applied
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostSetup prepares hosts: it loads modules, makes virtual functions and binds drivers.

          It is cluster-scoped. docs/host-setup.md has an example.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              Spec says how hosts are prepared.

              A node refuses some parts of a HostSetup. It reports each such part, and applies the rest:

                - It does not cut itself off. It never unbinds or destroys a link that has an address or a route, or one beneath such a bond,
                  bridge or VLAN, or beneath Open vSwitch or PPPoE. IPv6 link-local addresses do not count.
                - It does not take a disk or the console. It never touches the controller of a disk that the host uses, the boot display
                  (`boot_vga`), a bridge or an IOMMU. It unbinds a controller only if each disk is local and blank, or went to pods with that
                  controller before.
                - It does not guess what is unused. What cannot be read counts as in use. A link or disk that the host has used stays protected
                  until any HostSetup is next made or edited, across reboots and deletions too.
                - It does not undo others' work. It leaves alone VFs, overrides, VFIO bindings and mediated devices that it did not make. If
                  they are already as asked, that counts as applied.
                - It does not break VFIO's isolation. It binds a function to VFIO only if the function has an IOMMU group, and every other member
                  with an ordinary driver is bound too.
                - It does not choose between HostSetups. If two disagree about a function's driver or its number of VFs, the function stays as it is,
                  and both HostSetups say so.

              A change that destroys devices, or sets a PF's MTU, waits for their holders. Holders are pods, prepared claims, and other network
              namespaces that have a function's link, or a macvlan, ipvlan or VLAN on it. A running container that has a function's file from another
              plugin is a holder too, unless a runtime's hook has added that file.
            properties:
              drivers:
                description: Drivers bind PCI functions to drivers. VFs that no entry
                  selects get their usual driver.
                items:
                  description: Driver is the driver for some PCI functions.
                  properties:
                    driver:
                      description: Driver is a name in /sys/bus/pci/drivers, such
                        as vfio-pci. It is bound through driver_override.
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_]{0,54}$
                      type: string
                    pci:
                      description: |-
                        PCI selects the functions. It may not use drivers, rdma, pKeys or vdpaType, which binding changes. It can select VFs that have
                        yet to be made.
                      minProperties: 1
                      properties:
                        acpiIndexes:
                          description: ACPIIndexes are values of acpi_index, by which
                            a hypervisor can name a function.
                          items:
                            description: Text is a string that often looks like a
                              number, such as a serial number.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a number: put it in quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        additionalInfo:
                          additionalProperties:
                            additionalProperties:
                              type: string
                            type: object
                          description: |-
                            AdditionalInfo adds pairs to the PCIDEVICE_*_INFO variable, for one PCI
                            address or for "*". An address's own pairs win.
                          maxProperties: 1024
                          type: object
                        addresses:
                          description: Addresses are PCI addresses, such as 0000:3b:02.1.
                            The domain may be left out.
                          items:
                            type: string
                          maxItems: 1024
                          type: array
                          x-kubernetes-list-type: atomic
                        classes:
                          description: Classes are the first two, four or all six
                            digits of the class code.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        devices:
                          description: Devices are device IDs.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        drivers:
                          description: Drivers are names of bound drivers.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        excludeTopology:
                          description: ExcludeTopology withholds NUMA hints from the
                            kubelet.
                          type: boolean
                        linkHealth:
                          description: LinkHealth makes a function unhealthy while
                            all its ports, or its PF's, are down. Representors in
                            switchdev mode do not count.
                          type: boolean
                        linkNames:
                          description: LinkNames are names of a function's own network
                            interfaces on the host, such as ib0.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        linkTypes:
                          description: LinkTypes are ether or infiniband. Any port
                            of a function may match.
                          items:
                            enum:
                            - ether
                            - infiniband
                            type: string
                          maxItems: 2
                          type: array
                          x-kubernetes-list-type: atomic
                        pKeys:
                          description: PKeys are default partition keys of InfiniBand
                            functions, such as "0x8001".
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        physicalFunctions:
                          description: |-
                            PhysicalFunctions select virtual functions by their parent: its link name
                            or PCI address, optionally with VF indexes, such as ens1f0#0,2-7.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        rdma:
                          description: RDMA selects only functions that have an RDMA
                            device, and hands over its files and rdma_cm.
                          type: boolean
                        rootDevices:
                          description: RootDevices are like `physicalFunctions`, by
                            PCI address only. If both are set, both must match.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        vdpaType:
                          description: VDPAType selects functions whose vDPA device
                            is bound to vhost_vdpa or to virtio_vdpa.
                          enum:
                          - vhost
                          - virtio
                          type: string
                        vendors:
                          description: Vendors are vendor IDs.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        vhostNet:
                          description: VhostNet adds /dev/vhost-net and /dev/net/tun.
                          type: boolean
                      type: object
                  required:
                  - driver
                  - pci
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              maxConcurrent:
                description: |-
                  MaxConcurrent is how many nodes apply a change, or undo the HostSetup, at once: a number, or a percentage of the selected nodes,
                  rounded down to at least 1. The default is 10%. At most 500 nodes do so, whatever the value.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number from 1, or a percentage from 1% to 100%
                  rule: 'type(self) == int ? self >= 1 : self.matches(''^([1-9][0-9]?|100)%$'')'
              modules:
                description: |-
                  Modules are kernel modules to load, with the host's own modprobe and its options. Each must be in the chart's
                  `setup.allowModules`. None is ever unloaded. On Talos, list them in `machine.kernel.modules`.
                items:
                  pattern: ^[A-Za-z0-9][-A-Za-z0-9_]{0,54}$
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              nodeSelector:
                description: |-
                  NodeSelector picks the nodes. The default is every node. A HostSetup in a
                  file is already on its node, and is applied regardless.
                properties:
                  matchExpressions:
                    description: MatchExpressions must all hold.
                    items:
                      description: Requirement is one condition on a node label.
                      properties:
                        key:
                          description: Key is the label's key.
                          maxLength: 317
                          type: string
                        operator:
                          description: Operator relates the label to `values`.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: Values is required for In and NotIn, and empty
                            otherwise.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: MatchLabels must all be on the node.
                    maxProperties: 64
                    type: object
                type: object
              onDelete:
                description: |-
                  OnDelete says what becomes of a host that the HostSetup leaves, because it is deleted or no longer selects the node. The default
                  is Restore. A node knows only the value that it has seen, so after you set Keep, wait for Ready before you delete. The node then
                  treats what it has kept as somebody else's work.
                enum:
                - Restore
                - Keep
                type: string
              virtualFunctions:
                description: VirtualFunctions set how many VFs physical functions
                  have.
                items:
                  description: |-
                    VirtualFunctions is a number of VFs for each of some physical functions.

                    The link of a PF that gets VFs is brought up, without taking addresses from IPv6 routers, and a udev rule keeps NetworkManager and
                    systemd-networkd off its VFs. A PF stays selected when its link is renamed.
                    A link that the host uses is brought up only with `allowUplink`, and keeps its addresses from routers.
                  properties:
                    allowUplink:
                      description: AllowUplink permits VFs and `mtu` on a function
                        whose link the host uses. Its driver may reset the link.
                      type: boolean
                    count:
                      description: Count is how many VFs each has. Changing it destroys
                        all of that function's VFs.
                      format: int32
                      maximum: 1024
                      minimum: 0
                      type: integer
                    mtu:
                      description: MTU is that of each function's link, and of its
                        VFs' links. By default they keep what they have.
                      format: int32
                      maximum: 65535
                      minimum: 68
                      type: integer
                    pci:
                      description: |-
                        PCI selects the physical functions. Here, physicalFunctions and rootDevices
                        name those functions themselves. Functions without SR-IOV are passed over.
                      minProperties: 1
                      properties:
                        acpiIndexes:
                          description: ACPIIndexes are values of acpi_index, by which
                            a hypervisor can name a function.
                          items:
                            description: Text is a string that often looks like a
                              number, such as a serial number.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a number: put it in quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        additionalInfo:
                          additionalProperties:
                            additionalProperties:
                              type: string
                            type: object
                          description: |-
                            AdditionalInfo adds pairs to the PCIDEVICE_*_INFO variable, for one PCI
                            address or for "*". An address's own pairs win.
                          maxProperties: 1024
                          type: object
                        addresses:
                          description: Addresses are PCI addresses, such as 0000:3b:02.1.
                            The domain may be left out.
                          items:
                            type: string
                          maxItems: 1024
                          type: array
                          x-kubernetes-list-type: atomic
                        classes:
                          description: Classes are the first two, four or all six
                            digits of the class code.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        devices:
                          description: Devices are device IDs.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        drivers:
                          description: Drivers are names of bound drivers.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        excludeTopology:
                          description: ExcludeTopology withholds NUMA hints from the
                            kubelet.
                          type: boolean
                        linkHealth:
                          description: LinkHealth makes a function unhealthy while
                            all its ports, or its PF's, are down. Representors in
                            switchdev mode do not count.
                          type: boolean
                        linkNames:
                          description: LinkNames are names of a function's own network
                            interfaces on the host, such as ib0.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        linkTypes:
                          description: LinkTypes are ether or infiniband. Any port
                            of a function may match.
                          items:
                            enum:
                            - ether
                            - infiniband
                            type: string
                          maxItems: 2
                          type: array
                          x-kubernetes-list-type: atomic
                        pKeys:
                          description: PKeys are default partition keys of InfiniBand
                            functions, such as "0x8001".
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        physicalFunctions:
                          description: |-
                            PhysicalFunctions select virtual functions by their parent: its link name
                            or PCI address, optionally with VF indexes, such as ens1f0#0,2-7.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        rdma:
                          description: RDMA selects only functions that have an RDMA
                            device, and hands over its files and rdma_cm.
                          type: boolean
                        rootDevices:
                          description: RootDevices are like `physicalFunctions`, by
                            PCI address only. If both are set, both must match.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        vdpaType:
                          description: VDPAType selects functions whose vDPA device
                            is bound to vhost_vdpa or to virtio_vdpa.
                          enum:
                          - vhost
                          - virtio
                          type: string
                        vendors:
                          description: Vendors are vendor IDs.
                          items:
                            description: |-
                              HexID is a vendor, product or class number, written as hex text: "1a86",
                              "0x1A86" and "42" for "0042" are all fine.

                              The schema lets numbers through only so that the refusal can say what to do.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a decimal number: put the ID in
                                quotes'
                              rule: type(self) in [string]
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        vhostNet:
                          description: VhostNet adds /dev/vhost-net and /dev/net/tun.
                          type: boolean
                      type: object
                  required:
                  - count
                  - pci
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: |-
              HostSetupStatus sums up the nodes' reports, and says whose turn it is.

              An edit reaches a few nodes at a time. A node has its turn while the controller lists it in `status.updating`; the others keep
              the version that they have. A node keeps its turn until it reports that it has applied the edit, so a node that waits for pods
              to release devices, or has lost its network, counts against `maxConcurrent`. A node that is down gets its turn when it returns.

              A node that fails is listed in `status.stoppedBy`. No other node gets a turn until the failed node has applied the HostSetup,
              whatever is edited.

              Nodes also take turns to undo a HostSetup. During that turn, a node has the annotation `nodefit.io/restore`. A link that the host
              has come to use stays up.

              This is what a node does when something goes wrong:

                - A bind fails, or the VFs cannot be made. The earlier driver or number of VFs is put back. The node tries three times, a minute
                  apart, and again only after an edit or a reboot.
                - A write blocks, as while a process outside Kubernetes has a VFIO device open. Only that function is stalled. After two
                  minutes the node counts as failed, until the write returns.
                - Another program keeps undoing a change. After five repeats, each within an hour of the last, the node gives up and counts as
                  failed.
                - `nodefit-setup` is killed. It records each change first, so it finishes or undoes the change when it returns.
                - An edit is invalid, or the API server is down. The node keeps its last good version, even if that edit no longer selects it.
                - A read of a function is slow. The change waits for it, and the node keeps its turn.

              `Accepted` is false, with the field at fault, if the HostSetup is invalid. `Ready` is true once every selected node has applied
              all of it. Otherwise its reason is `RollingOut`, `WaitingForHolders`, `RefusedByNodes`, `Failed`, `NoNodes` or `Invalid`. The
              Events are `SetupApplied`, `SetupWaiting`, `SetupRefused`, `SetupFailed` and `SetupInvalid`. Those about a removal are on the
              Node.
            properties:
              applied:
                description: Applied counts the nodes that have applied all of this
                  generation.
                format: int32
                type: integer
              conditions:
                description: Conditions are Accepted and Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failed:
                description: Failed counts the nodes on which a change has failed.
                  While the count is above 0, no further node gets its turn.
                format: int32
                type: integer
              nodes:
                description: Nodes counts the selected nodes.
                format: int32
                type: integer
              notes:
                description: 'Notes are a few of the nodes'' messages: what failed,
                  who is waited for, and what was refused.'
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              refused:
                description: Refused counts the nodes that have applied this generation,
                  except for parts that they refuse.
                format: int32
                type: integer
              stoppedBy:
                description: StoppedBy names the nodes that have failed and have applied
                  no version since. While it names any, no other node gets its turn.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              updating:
                description: Updating names the nodes whose turn it is. Only these
                  may take up this generation.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              waiting:
                description: Waiting counts the nodes on which a change waits for
                  the holders of devices.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
