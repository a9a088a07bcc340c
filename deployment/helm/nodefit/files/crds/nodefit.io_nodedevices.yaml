---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodedevices.nodefit.io
spec:
  group: nodefit.io
  names:
    categories:
    - nodefit
    kind: NodeDevices
    listKind: NodeDevicesList
    plural: nodedevices
    shortNames:
    - nodedev
    singular: nodedevice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.devices
      name: Devices
      type: integer
    - jsonPath: .status.healthy
      name: Healthy
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeDevices is one node's report of what it advertises. It is named after the
          Node, owned by it, and written by the companion there.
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
          status:
            description: 'Status is not a subresource: a report is written whole,
              in one request.'
            properties:
              devices:
                description: Devices counts the devices of all resources.
                format: int32
                type: integer
              hardware:
                description: Hardware lists the first 1,024 of the node's USB devices,
                  disks and PCI functions, without hubs and the chipset.
                items:
                  description: Hardware is a USB device, a PCI function or a disk,
                    whether or not a policy serves it.
                  properties:
                    bus:
                      description: Bus is usb, pci or block. It is empty for anything
                        else that is cordoned, and for cordoned hardware that has
                        gone.
                      type: string
                    cordon:
                      description: Cordon is the reason for which it was taken out
                        of service.
                      type: string
                    devices:
                      description: Devices lists the devices that include this hardware,
                        or a part of it.
                      items:
                        description: DeviceReference names one of a node's devices.
                        properties:
                          id:
                            type: string
                          resource:
                            type: string
                        required:
                        - id
                        - resource
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    drivers:
                      description: Drivers are those that are bound to it, or to its
                        USB interfaces.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    files:
                      description: Files are the first 16 of its device files.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    hostUse:
                      description: HostUse says what the host needs the hardware for.
                        While it is set, no policy offers the hardware.
                      type: string
                    id:
                      description: ID is the ID that a usb, pci or block entry would
                        give the hardware.
                      type: string
                    name:
                      description: Name is the product's, from the hardware itself
                        or from the host's udev.
                      type: string
                    place:
                      description: Place is its USB port, its PCI address, or the
                        kernel's name for a disk.
                      type: string
                    product:
                      description: Product is the product's ID, in hex.
                      type: string
                    serial:
                      description: Serial is its serial number.
                      type: string
                    vendor:
                      description: Vendor is the vendor's ID, in hex.
                      type: string
                  required:
                  - id
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              healthy:
                description: Healthy counts those of `devices` that can be handed
                  out.
                format: int32
                type: integer
              holdersKnown:
                description: |-
                  HoldersKnown is false while the container runtime does not answer.
                  Any holders shown are then the last that were known.
                type: boolean
              previews:
                description: Previews are the node's answers to the Previews that
                  ask it.
                items:
                  description: PreviewAnswer is what a Preview would do on one node.
                  properties:
                    notes:
                      description: Notes say why something else would have no effect.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    problem:
                      description: Problem says why the node cannot tell. The other
                        fields are then empty.
                      type: string
                    refusals:
                      description: Refusals describe what the node would refuse, and
                        does not refuse now.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    removed:
                      description: Removed names the resources that no policy would
                        serve any more.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    resources:
                      description: Resources are those that would be new or different,
                        as they would be reported.
                      items:
                        description: Resource is one extended resource of a node.
                        properties:
                          cdi:
                            description: CDI is true when containers get the devices
                              only if the container runtime has CDI turned on.
                            type: boolean
                          devices:
                            description: Devices are ordered by ID.
                            items:
                              description: Device is one piece of hardware, however
                                many shares it has.
                              properties:
                                appearedAt:
                                  description: AppearedAt is when its hardware came
                                    or returned. It is not set for hardware that was
                                    there before its policy.
                                  format: date-time
                                  type: string
                                conflict:
                                  description: Conflict is true when the kubelet has
                                    given one share to two pods.
                                  type: boolean
                                cordoned:
                                  description: Cordoned is true while some of that
                                    hardware is out of service.
                                  type: boolean
                                gone:
                                  description: Gone is true while its hardware is
                                    not on the node.
                                  type: boolean
                                hardware:
                                  description: Hardware lists the IDs of the hardware
                                    that the device is made of. These IDs do not depend
                                    on the policy.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                healthy:
                                  description: Healthy is true when the device can
                                    be handed out.
                                  type: boolean
                                holders:
                                  description: Holders are ordered by namespace, pod
                                    and container.
                                  items:
                                    description: Holder is a container that holds
                                      a device.
                                    properties:
                                      broken:
                                        description: Broken says why only a new pod
                                          would have the right hardware.
                                        properties:
                                          message:
                                            description: Message says the same in
                                              a sentence.
                                            type: string
                                          reason:
                                            description: BreakageReason is WrongHardware,
                                              Stale, NeverStarted or Forbidden.
                                            type: string
                                        required:
                                        - message
                                        - reason
                                        type: object
                                      claim:
                                        description: Claim names the ResourceClaim
                                          through which it holds the device, if any.
                                        type: string
                                      container:
                                        description: Container is empty until a container
                                          of the pod uses its claim.
                                        type: string
                                      losses:
                                        description: |-
                                          Losses counts the times that the device has gone while this pod held it. The device has returned as often, or once less if it is
                                          gone now.
                                        format: int64
                                        type: integer
                                      namespace:
                                        type: string
                                      pod:
                                        type: string
                                      podUID:
                                        description: PodUID tells the pod from others
                                          that have had its name.
                                        type: string
                                      shares:
                                        description: |-
                                          Shares is how many shares of the device it holds. A share that an init
                                          container passes on counts only for the container that takes it over, and
                                          a claim's shares count only for its first holder.
                                        format: int32
                                        type: integer
                                    required:
                                    - container
                                    - namespace
                                    - pod
                                    - shares
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                id:
                                  description: ID is the kubelet's ID for the first
                                    share.
                                  type: string
                                losses:
                                  description: Losses counts the times that its hardware
                                    has gone while it was listed.
                                  format: int64
                                  type: integer
                                lostAt:
                                  description: LostAt is when its hardware last went,
                                    by the node's clock.
                                  format: date-time
                                  type: string
                                name:
                                  description: Name is the product's, from the hardware
                                    itself or from the host's udev.
                                  type: string
                                nodes:
                                  description: Nodes are the device files that a container
                                    gets.
                                  items:
                                    description: DeviceNode is a device file, or a
                                      directory of them.
                                    properties:
                                      containerPath:
                                        description: ContainerPath is where a new
                                          container sees it.
                                        type: string
                                      group:
                                        description: Group is the ID of the group
                                          that owns it, for a pod's supplementalGroups.
                                        format: int64
                                        type: integer
                                      hostPath:
                                        description: HostPath is the device file on
                                          the host, with symlinks resolved.
                                        type: string
                                      major:
                                        description: Major is the major device number.
                                        format: int64
                                        type: integer
                                      minor:
                                        description: Minor is the minor device number.
                                        format: int64
                                        type: integer
                                      mode:
                                        description: Mode is its permission bits in
                                          octal, such as 0660.
                                        type: string
                                      type:
                                        description: Type is char, block, fifo or
                                          directory.
                                        type: string
                                    required:
                                    - containerPath
                                    - group
                                    - hostPath
                                    - mode
                                    - type
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                numa:
                                  description: NUMA lists the NUMA nodes that it is
                                    close to.
                                  items:
                                    format: int32
                                    type: integer
                                  type: array
                                  x-kubernetes-list-type: atomic
                                reason:
                                  description: Reason says why it is not healthy.
                                  type: string
                                reassigned:
                                  description: |-
                                    Reassigned is set while a holder has a device number that now belongs to
                                    other hardware.
                                  properties:
                                    to:
                                      description: To names the hardware that has
                                        the number now.
                                      type: string
                                  required:
                                  - to
                                  type: object
                                shares:
                                  description: Shares is how many containers may hold
                                    it at once.
                                  format: int32
                                  type: integer
                              required:
                              - healthy
                              - id
                              - shares
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          dra:
                            description: DRA is true when the devices are offered
                              in ResourceSlices, and not by a device plugin.
                            type: boolean
                          file:
                            description: File is where the node read the policy. It
                              is empty for a policy from the cluster.
                            type: string
                          generation:
                            description: Generation is the version of the policy that
                              is served. After a refused edit, it is the last good
                              version.
                            format: int64
                            type: integer
                          name:
                            description: Name is what pods request.
                            type: string
                          notes:
                            description: Notes say why something is not advertised,
                              or is advertised twice.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          policy:
                            description: Policy is the name of the policy that is
                              served.
                            type: string
                          registered:
                            description: |-
                              Registered is true while the kubelet is receiving the device list or, under DRA, is
                              connected to the driver and the ResourceSlices can be written.
                            type: boolean
                          replacePods:
                            description: 'ReplacePods is true when the policy has
                              recovery: ReplacePods.'
                            type: boolean
                        required:
                        - name
                        - policy
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    steps:
                      description: Steps are the changes to the host, in the order
                        in which they would begin.
                      items:
                        description: SetupStep is one change to a host.
                        properties:
                          change:
                            description: Change describes it.
                            type: string
                          setups:
                            description: Setups names the HostSetups that want it,
                              or whose work it undoes.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          waitsFor:
                            description: WaitsFor describes the holders that would
                              have to go first.
                            type: string
                        required:
                        - change
                        - setups
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    uid:
                      description: UID is the Preview's.
                      type: string
                  required:
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              problems:
                description: Problems are things that the node could not read. It
                  keeps their last values.
                items:
                  description: Problem is something on a node that could not be read
                    or written.
                  properties:
                    reason:
                      type: string
                    source:
                      description: Source is what failed, such as a feature source
                        or the config file.
                      type: string
                  required:
                  - reason
                  - source
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              refusals:
                description: Refusals are the policies that the node did not accept
                  as they stand.
                items:
                  description: Refusal is a policy that a node did not accept.
                  properties:
                    file:
                      description: File is where the node read it. It is empty for
                        a policy from the cluster.
                      type: string
                    generation:
                      description: Generation is the version that was refused.
                      format: int64
                      type: integer
                    policy:
                      description: Policy is its name, if that could be read.
                      type: string
                    reason:
                      description: Reason names the field and the cause.
                      type: string
                  required:
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              resources:
                description: Resources are ordered by name.
                items:
                  description: Resource is one extended resource of a node.
                  properties:
                    cdi:
                      description: CDI is true when containers get the devices only
                        if the container runtime has CDI turned on.
                      type: boolean
                    devices:
                      description: Devices are ordered by ID.
                      items:
                        description: Device is one piece of hardware, however many
                          shares it has.
                        properties:
                          appearedAt:
                            description: AppearedAt is when its hardware came or returned.
                              It is not set for hardware that was there before its
                              policy.
                            format: date-time
                            type: string
                          conflict:
                            description: Conflict is true when the kubelet has given
                              one share to two pods.
                            type: boolean
                          cordoned:
                            description: Cordoned is true while some of that hardware
                              is out of service.
                            type: boolean
                          gone:
                            description: Gone is true while its hardware is not on
                              the node.
                            type: boolean
                          hardware:
                            description: Hardware lists the IDs of the hardware that
                              the device is made of. These IDs do not depend on the
                              policy.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          healthy:
                            description: Healthy is true when the device can be handed
                              out.
                            type: boolean
                          holders:
                            description: Holders are ordered by namespace, pod and
                              container.
                            items:
                              description: Holder is a container that holds a device.
                              properties:
                                broken:
                                  description: Broken says why only a new pod would
                                    have the right hardware.
                                  properties:
                                    message:
                                      description: Message says the same in a sentence.
                                      type: string
                                    reason:
                                      description: BreakageReason is WrongHardware,
                                        Stale, NeverStarted or Forbidden.
                                      type: string
                                  required:
                                  - message
                                  - reason
                                  type: object
                                claim:
                                  description: Claim names the ResourceClaim through
                                    which it holds the device, if any.
                                  type: string
                                container:
                                  description: Container is empty until a container
                                    of the pod uses its claim.
                                  type: string
                                losses:
                                  description: |-
                                    Losses counts the times that the device has gone while this pod held it. The device has returned as often, or once less if it is
                                    gone now.
                                  format: int64
                                  type: integer
                                namespace:
                                  type: string
                                pod:
                                  type: string
                                podUID:
                                  description: PodUID tells the pod from others that
                                    have had its name.
                                  type: string
                                shares:
                                  description: |-
                                    Shares is how many shares of the device it holds. A share that an init
                                    container passes on counts only for the container that takes it over, and
                                    a claim's shares count only for its first holder.
                                  format: int32
                                  type: integer
                              required:
                              - container
                              - namespace
                              - pod
                              - shares
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          id:
                            description: ID is the kubelet's ID for the first share.
                            type: string
                          losses:
                            description: Losses counts the times that its hardware
                              has gone while it was listed.
                            format: int64
                            type: integer
                          lostAt:
                            description: LostAt is when its hardware last went, by
                              the node's clock.
                            format: date-time
                            type: string
                          name:
                            description: Name is the product's, from the hardware
                              itself or from the host's udev.
                            type: string
                          nodes:
                            description: Nodes are the device files that a container
                              gets.
                            items:
                              description: DeviceNode is a device file, or a directory
                                of them.
                              properties:
                                containerPath:
                                  description: ContainerPath is where a new container
                                    sees it.
                                  type: string
                                group:
                                  description: Group is the ID of the group that owns
                                    it, for a pod's supplementalGroups.
                                  format: int64
                                  type: integer
                                hostPath:
                                  description: HostPath is the device file on the
                                    host, with symlinks resolved.
                                  type: string
                                major:
                                  description: Major is the major device number.
                                  format: int64
                                  type: integer
                                minor:
                                  description: Minor is the minor device number.
                                  format: int64
                                  type: integer
                                mode:
                                  description: Mode is its permission bits in octal,
                                    such as 0660.
                                  type: string
                                type:
                                  description: Type is char, block, fifo or directory.
                                  type: string
                              required:
                              - containerPath
                              - group
                              - hostPath
                              - mode
                              - type
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          numa:
                            description: NUMA lists the NUMA nodes that it is close
                              to.
                            items:
                              format: int32
                              type: integer
                            type: array
                            x-kubernetes-list-type: atomic
                          reason:
                            description: Reason says why it is not healthy.
                            type: string
                          reassigned:
                            description: |-
                              Reassigned is set while a holder has a device number that now belongs to
                              other hardware.
                            properties:
                              to:
                                description: To names the hardware that has the number
                                  now.
                                type: string
                            required:
                            - to
                            type: object
                          shares:
                            description: Shares is how many containers may hold it
                              at once.
                            format: int32
                            type: integer
                        required:
                        - healthy
                        - id
                        - shares
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    dra:
                      description: DRA is true when the devices are offered in ResourceSlices,
                        and not by a device plugin.
                      type: boolean
                    file:
                      description: File is where the node read the policy. It is empty
                        for a policy from the cluster.
                      type: string
                    generation:
                      description: Generation is the version of the policy that is
                        served. After a refused edit, it is the last good version.
                      format: int64
                      type: integer
                    name:
                      description: Name is what pods request.
                      type: string
                    notes:
                      description: Notes say why something is not advertised, or is
                        advertised twice.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    policy:
                      description: Policy is the name of the policy that is served.
                      type: string
                    registered:
                      description: |-
                        Registered is true while the kubelet is receiving the device list or, under DRA, is
                        connected to the driver and the ResourceSlices can be written.
                      type: boolean
                    replacePods:
                      description: 'ReplacePods is true when the policy has recovery:
                        ReplacePods.'
                      type: boolean
                  required:
                  - name
                  - policy
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              retired:
                description: |-
                  Retired are resources that are no longer advertised, and that the controller
                  has yet to record on the Node so that it can remove their keys.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              setups:
                description: Setups are the HostSetups that select the node or have
                  yet to leave it, ordered by name.
                items:
                  description: NodeSetup is how one HostSetup stands on one node.
                  properties:
                    generation:
                      format: int64
                      type: integer
                    leaving:
                      description: Leaving is true from when the HostSetup is gone
                        or no longer selects the node, until the host is restored.
                      type: boolean
                    maxConcurrent:
                      description: MaxConcurrent is the HostSetup's, while it is leaving.
                        It limits how many hosts are restored at once.
                      type: string
                    messages:
                      description: Messages give the reasons for the state, the gravest
                        first.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the HostSetup's.
                      type: string
                    state:
                      description: State is Pending, Applying, Waiting, Applied, Refused
                        or Failed.
                      type: string
                    uid:
                      description: UID and Generation are the version that State describes.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              withdrawn:
                description: |-
                  Withdrawn are resources that no policy serves any more, but whose devices
                  containers still hold. They offer nothing, and their devices are not counted.
                items:
                  description: Resource is one extended resource of a node.
                  properties:
                    cdi:
                      description: CDI is true when containers get the devices only
                        if the container runtime has CDI turned on.
                      type: boolean
                    devices:
                      description: Devices are ordered by ID.
                      items:
                        description: Device is one piece of hardware, however many
                          shares it has.
                        properties:
                          appearedAt:
                            description: AppearedAt is when its hardware came or returned.
                              It is not set for hardware that was there before its
                              policy.
                            format: date-time
                            type: string
                          conflict:
                            description: Conflict is true when the kubelet has given
                              one share to two pods.
                            type: boolean
                          cordoned:
                            description: Cordoned is true while some of that hardware
                              is out of service.
                            type: boolean
                          gone:
                            description: Gone is true while its hardware is not on
                              the node.
                            type: boolean
                          hardware:
                            description: Hardware lists the IDs of the hardware that
                              the device is made of. These IDs do not depend on the
                              policy.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          healthy:
                            description: Healthy is true when the device can be handed
                              out.
                            type: boolean
                          holders:
                            description: Holders are ordered by namespace, pod and
                              container.
                            items:
                              description: Holder is a container that holds a device.
                              properties:
                                broken:
                                  description: Broken says why only a new pod would
                                    have the right hardware.
                                  properties:
                                    message:
                                      description: Message says the same in a sentence.
                                      type: string
                                    reason:
                                      description: BreakageReason is WrongHardware,
                                        Stale, NeverStarted or Forbidden.
                                      type: string
                                  required:
                                  - message
                                  - reason
                                  type: object
                                claim:
                                  description: Claim names the ResourceClaim through
                                    which it holds the device, if any.
                                  type: string
                                container:
                                  description: Container is empty until a container
                                    of the pod uses its claim.
                                  type: string
                                losses:
                                  description: |-
                                    Losses counts the times that the device has gone while this pod held it. The device has returned as often, or once less if it is
                                    gone now.
                                  format: int64
                                  type: integer
                                namespace:
                                  type: string
                                pod:
                                  type: string
                                podUID:
                                  description: PodUID tells the pod from others that
                                    have had its name.
                                  type: string
                                shares:
                                  description: |-
                                    Shares is how many shares of the device it holds. A share that an init
                                    container passes on counts only for the container that takes it over, and
                                    a claim's shares count only for its first holder.
                                  format: int32
                                  type: integer
                              required:
                              - container
                              - namespace
                              - pod
                              - shares
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          id:
                            description: ID is the kubelet's ID for the first share.
                            type: string
                          losses:
                            description: Losses counts the times that its hardware
                              has gone while it was listed.
                            format: int64
                            type: integer
                          lostAt:
                            description: LostAt is when its hardware last went, by
                              the node's clock.
                            format: date-time
                            type: string
                          name:
                            description: Name is the product's, from the hardware
                              itself or from the host's udev.
                            type: string
                          nodes:
                            description: Nodes are the device files that a container
                              gets.
                            items:
                              description: DeviceNode is a device file, or a directory
                                of them.
                              properties:
                                containerPath:
                                  description: ContainerPath is where a new container
                                    sees it.
                                  type: string
                                group:
                                  description: Group is the ID of the group that owns
                                    it, for a pod's supplementalGroups.
                                  format: int64
                                  type: integer
                                hostPath:
                                  description: HostPath is the device file on the
                                    host, with symlinks resolved.
                                  type: string
                                major:
                                  description: Major is the major device number.
                                  format: int64
                                  type: integer
                                minor:
                                  description: Minor is the minor device number.
                                  format: int64
                                  type: integer
                                mode:
                                  description: Mode is its permission bits in octal,
                                    such as 0660.
                                  type: string
                                type:
                                  description: Type is char, block, fifo or directory.
                                  type: string
                              required:
                              - containerPath
                              - group
                              - hostPath
                              - mode
                              - type
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          numa:
                            description: NUMA lists the NUMA nodes that it is close
                              to.
                            items:
                              format: int32
                              type: integer
                            type: array
                            x-kubernetes-list-type: atomic
                          reason:
                            description: Reason says why it is not healthy.
                            type: string
                          reassigned:
                            description: |-
                              Reassigned is set while a holder has a device number that now belongs to
                              other hardware.
                            properties:
                              to:
                                description: To names the hardware that has the number
                                  now.
                                type: string
                            required:
                            - to
                            type: object
                          shares:
                            description: Shares is how many containers may hold it
                              at once.
                            format: int32
                            type: integer
                        required:
                        - healthy
                        - id
                        - shares
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    dra:
                      description: DRA is true when the devices are offered in ResourceSlices,
                        and not by a device plugin.
                      type: boolean
                    file:
                      description: File is where the node read the policy. It is empty
                        for a policy from the cluster.
                      type: string
                    generation:
                      description: Generation is the version of the policy that is
                        served. After a refused edit, it is the last good version.
                      format: int64
                      type: integer
                    name:
                      description: Name is what pods request.
                      type: string
                    notes:
                      description: Notes say why something is not advertised, or is
                        advertised twice.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    policy:
                      description: Policy is the name of the policy that is served.
                      type: string
                    registered:
                      description: |-
                        Registered is true while the kubelet is receiving the device list or, under DRA, is
                        connected to the driver and the ResourceSlices can be written.
                      type: boolean
                    replacePods:
                      description: 'ReplacePods is true when the policy has recovery:
                        ReplacePods.'
                      type: boolean
                  required:
                  - name
                  - policy
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - status
        type: object
    served: true
    storage: true
    subresources: {}
