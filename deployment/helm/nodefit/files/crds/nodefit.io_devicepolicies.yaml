---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: devicepolicies.nodefit.io
spec:
  group: nodefit.io
  names:
    categories:
    - nodefit
    kind: DevicePolicy
    listKind: DevicePolicyList
    plural: devicepolicies
    shortNames:
    - devpol
    singular: devicepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.resourceName
      name: Resource
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.devices
      name: Devices
      type: integer
    - jsonPath: .status.healthy
      name: Healthy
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
          DevicePolicy advertises hardware as an extended resource.

          It is cluster-scoped. Nodes that list one of its devices, healthy or not, get the label `device.nodefit.io/<name>=true`.
          docs/device-policy.md has an example.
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
              Spec says which hardware a node advertises, and as which extended resource.

              Every host path must lie, with its symlinks resolved, under one of the chart's `plugin.allowPaths`, or the plugin's
              `--allow-path`. Nothing is served from a world-writable directory such as /dev/shm, where any user could swap it for a symlink.
            properties:
              allocation:
                description: |-
                  Allocation says which shares a container gets. The default is Spread. Among equally good choices, it prefers devices on one NUMA
                  node.
                enum:
                - Spread
                - Pack
                - All
                type: string
              api:
                description: |-
                  API is how the devices are offered: to the kubelet as a device plugin's, or in
                  ResourceSlices. The default is DevicePlugin.
                enum:
                - DevicePlugin
                - DRA
                type: string
              cdi:
                description: |-
                  CDI says whether to hand the device files over through the Container Device Interface. The default is the chart's `plugin.cdi`,
                  or else to use CDI where the runtime has it turned on. DRA always uses CDI.
                type: boolean
              deviceEnv:
                additionalProperties:
                  description: DeviceFact is something that a container can be told
                    of a device.
                  enum:
                  - ID
                  - Path
                  - PCIAddress
                  - Serial
                  type: string
                description: 'DeviceEnv sets variables to a fact about each of a container''s
                  devices, joined with commas. An example is `{GPU_FILE: Path}`.'
                maxProperties: 64
                type: object
              devices:
                description: Devices lists where the devices come from. All entries
                  feed one pool.
                items:
                  description: |-
                    Entry is one source of devices.

                    It has exactly one selector: `paths`, `usb`, `pci`, `block`, `mdev`, `auxiliary`, `cdi` or `virtual`.

                    A KubeVirt virtual machine can use the devices. For the resource example.com/my-gpu, a container gets
                    `PCI_RESOURCE_EXAMPLE_COM_MY-GPU` with the addresses of functions under VFIO, `MDEV_PCI_RESOURCE_EXAMPLE_COM_MY-GPU` with the
                    UUIDs of mediated devices, or `USB_RESOURCE_EXAMPLE_COM_MY-GPU` with the bus and number of raw USB files, such as 1:5. A variable
                    with a dash also comes with `_` in its place, for shells.
                  properties:
                    auxiliary:
                      description: Auxiliary gives a device for each auxiliary device
                        that it selects.
                      properties:
                        additionalInfo:
                          additionalProperties:
                            additionalProperties:
                              type: string
                            type: object
                          description: |-
                            AdditionalInfo adds pairs to the PCIDEVICE_*_INFO variable, for the devices
                            of one parent's PCI address or for "*".
                          maxProperties: 1024
                          type: object
                        devices:
                          description: Devices are device IDs of the parent.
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
                          description: Drivers are names of the parent's driver.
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
                          description: LinkHealth makes a device unhealthy while its
                            parent's physical link is down.
                          type: boolean
                        linkTypes:
                          description: LinkTypes are ether or infiniband.
                          items:
                            enum:
                            - ether
                            - infiniband
                            type: string
                          maxItems: 2
                          type: array
                          x-kubernetes-list-type: atomic
                        parents:
                          description: |-
                            Parents are PCI functions, by link name or address, optionally with
                            subfunction numbers, such as ens1f0#1-8.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        rdma:
                          description: RDMA selects only those that have an RDMA device.
                          type: boolean
                        rootDevices:
                          description: RootDevices are like `parents`, by address
                            only. If both are set, both must match.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        types:
                          description: 'Types are the middle parts of their names:
                            sf for mlx5_core.sf.2.'
                          items:
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        vendors:
                          description: Vendors are vendor IDs of the parent.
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
                      required:
                      - types
                      type: object
                    block:
                      description: Block gives a device for each whole disk that it
                        selects.
                      minProperties: 1
                      properties:
                        maxSize:
                          description: MaxSize is the greatest size.
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: needs a unit, such as 500G or 1Ti, or quotes
                            rule: type(self) in [string]
                        minSize:
                          description: MinSize is the least size, such as 1Ti or 500G.
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: needs a unit, such as 500G or 1Ti, or quotes
                            rule: type(self) in [string]
                        models:
                          description: Models are globs for the model's name, such
                            as Samsung*.
                          items:
                            description: Text is a string that often looks like a
                              number, such as a serial number.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a number: put it in quotes'
                              rule: type(self) in [string]
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        rotational:
                          description: Rotational selects spinning disks if true,
                            and all others if false.
                          type: boolean
                        serials:
                          description: Serials are serial numbers of the disk or of
                            its USB device, matched exactly.
                          items:
                            description: Text is a string that often looks like a
                              number, such as a serial number.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a number: put it in quotes'
                              rule: type(self) in [string]
                          maxItems: 1024
                          type: array
                          x-kubernetes-list-type: atomic
                        transports:
                          description: Transports are how the disk is attached.
                          items:
                            description: Transport is how a disk is attached.
                            enum:
                            - nvme
                            - sata
                            - sas
                            - fc
                            - iscsi
                            - scsi
                            - usb
                            - virtio
                            - mmc
                            - network
                            type: string
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: atomic
                        wwids:
                          description: |-
                            WWIDs are world-wide identifiers, such as naa.5000c500a1b2c3d4 or 0x5000c500a1b2c3d4. They may be spelled as in sysfs, lsblk or
                            /dev/disk/by-id.
                          items:
                            description: Text is a string that often looks like a
                              number, such as a serial number.
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: 'was read as a number: put it in quotes'
                              rule: type(self) in [string]
                          maxItems: 1024
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    cdi:
                      description: CDI gives a device for each one that it selects
                        in a vendor's CDI spec.
                      properties:
                        kind:
                          description: Kind is the spec's kind, such as nvidia.com/gpu.
                            It must be in the chart's `plugin.allowCDIKinds`, which
                            is empty by default.
                          maxLength: 317
                          type: string
                        names:
                          description: Names are globs for the devices' names, such
                            as GPU-*. The default is all.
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
                      required:
                      - kind
                      type: object
                    containerPath:
                      description: |-
                        ContainerPath is where the file of a USB device, PCI function or disk appears. With a trailing slash it is a directory, and
                        files keep their base names. Otherwise it names the file that the device is used through, such as its serial port, first video
                        node, render node or VFIO group, and the other files keep their paths. If two files are equally likely, the device is unhealthy:
                        choose with `expose` or `usb.interfaces`. Two files at one path are refused.
                      maxLength: 1024
                      pattern: ^/
                      type: string
                    expose:
                      description: |-
                        Expose says which files of a USB device or PCI function a container gets. The default is all that the kernel has made below it,
                        except storage and the files of another device, such as a device on a hub. A kind is one of the kinds below, or any SUBSYSTEM that
                        `udevadm info` shows, such as dvb, usbmisc or accel. A device with none of the kinds is unhealthy.
                      items:
                        description: |-
                          NodeKind is a kind of device file: raw, tty, video, input, hidraw, sound, render,
                          storage, or the name of any subsystem of the kernel, such as dvb or usbmisc.
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    extraPaths:
                      description: |-
                        ExtraPaths come with every device of the entry, and are never exclusive. A glob gives all its matches. A file that another
                        policy serves with one share is left out. The devices are unhealthy while a required one is missing.
                      items:
                        description: |-
                          Path is one member of a group of device files.

                          The first required glob is the lead. Each of its matches is a device, which also has one match of every other glob, and all the
                          members that are not globs. With no required glob there is one device. Matches are paired by the hardware that they belong to
                          where sysfs shows it, and otherwise in natural order. Pairs do not change later: while a device is held and one of its files is
                          missing, the device waits for that file.

                          A directory such as `/dev/serial/by-id` gives the devices that its links lead to when the pod is admitted, at the links' paths.
                          Links to disks are left out.
                        properties:
                          containerPath:
                            description: |-
                              ContainerPath is where the match appears. With a trailing slash it is a
                              directory, and the match keeps its base name. The default is the matched path.
                            maxLength: 1024
                            pattern: ^/
                            type: string
                          optional:
                            description: Optional lets the device exist without this
                              member.
                            type: boolean
                          path:
                            description: Path is a device file, a directory of them
                              or of links to them, a symlink to either, or a glob
                              with no `**`.
                            maxLength: 1024
                            pattern: ^/
                            type: string
                          permissions:
                            description: Permissions holds any of r (read), w (write)
                              and m (mknod). The default is rw.
                            pattern: ^[rwm]{1,3}$
                            type: string
                        required:
                        - path
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    mdev:
                      description: Mdev gives a device for each mediated device that
                        it selects.
                      minProperties: 1
                      properties:
                        parents:
                          description: Parents are the devices that they were made
                            on, usually PCI addresses.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        types:
                          description: Types are IDs such as nvidia-222, or names
                            such as GRID T4-1B.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    paths:
                      description: |-
                        Paths are handed to a container together, as one device. A glob gives a
                        device for each match.
                      items:
                        description: |-
                          Path is one member of a group of device files.

                          The first required glob is the lead. Each of its matches is a device, which also has one match of every other glob, and all the
                          members that are not globs. With no required glob there is one device. Matches are paired by the hardware that they belong to
                          where sysfs shows it, and otherwise in natural order. Pairs do not change later: while a device is held and one of its files is
                          missing, the device waits for that file.

                          A directory such as `/dev/serial/by-id` gives the devices that its links lead to when the pod is admitted, at the links' paths.
                          Links to disks are left out.
                        properties:
                          containerPath:
                            description: |-
                              ContainerPath is where the match appears. With a trailing slash it is a
                              directory, and the match keeps its base name. The default is the matched path.
                            maxLength: 1024
                            pattern: ^/
                            type: string
                          optional:
                            description: Optional lets the device exist without this
                              member.
                            type: boolean
                          path:
                            description: Path is a device file, a directory of them
                              or of links to them, a symlink to either, or a glob
                              with no `**`.
                            maxLength: 1024
                            pattern: ^/
                            type: string
                          permissions:
                            description: Permissions holds any of r (read), w (write)
                              and m (mknod). The default is rw.
                            pattern: ^[rwm]{1,3}$
                            type: string
                        required:
                        - path
                        type: object
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    pci:
                      description: PCI gives a device for each PCI function that it
                        selects.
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
                    shares:
                      description: Shares overrides the policy's shares for this entry.
                      format: int32
                      maximum: 10000
                      minimum: 1
                      type: integer
                    usb:
                      description: USB gives a device for each physical USB device
                        that it selects.
                      minProperties: 1
                      properties:
                        classes:
                          description: Classes are two-digit classes of the device
                            or of any of its interfaces.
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
                        identity:
                          description: |-
                            Identity says what makes a device the same one when it comes back. The default is Serial. Use Port for hardware whose serial number
                            changes when it boots.
                          enum:
                          - Serial
                          - Port
                          type: string
                        interfaces:
                          description: |-
                            Interfaces makes a device of each interface with one of these numbers, such as each port of a serial adapter, in place of one
                            device for the whole adapter. The raw file gives access to all interfaces, so a container then gets that file only if `expose`
                            names it.
                          items:
                            format: int32
                            maximum: 255
                            minimum: 0
                            type: integer
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        ports:
                          description: Ports are positions on the bus as the kernel
                            names them, such as 1-1.2.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        products:
                          description: Products are values of idProduct.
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
                        serials:
                          description: Serials are serial numbers, matched exactly.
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
                        vendors:
                          description: Vendors are values of idVendor.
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
                      type: object
                    virtual:
                      description: 'Virtual gives one device with no hardware: only
                        the policy''s env and mounts.'
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of paths, usb, pci, block, mdev, auxiliary,
                      cdi and virtual
                    rule: '[has(self.paths), has(self.usb), has(self.pci), has(self.block),
                      has(self.mdev), has(self.auxiliary), has(self.cdi), has(self.virtual)].exists_one(x,
                      x)'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              env:
                additionalProperties:
                  type: string
                description: Env is set in every container that holds a device.
                maxProperties: 64
                type: object
              mounts:
                description: |-
                  Mounts are made in every container that holds a device. A missing host path makes the devices unhealthy. A container cannot open
                  a device file through a mount.
                items:
                  description: Mount is a host path that is bind-mounted beside the
                    devices.
                  properties:
                    containerPath:
                      description: ContainerPath is where it appears. The default
                        is `hostPath`.
                      maxLength: 1024
                      pattern: ^/
                      type: string
                    hostPath:
                      description: HostPath must exist, inside the plugin's allowed
                        paths.
                      maxLength: 1024
                      pattern: ^/
                      type: string
                    readOnly:
                      description: ReadOnly forbids writes through the mount.
                      type: boolean
                  required:
                  - hostPath
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              namespaces:
                description: Namespaces are the only ones whose pods and claims may
                  request the resource. The default is all. See docs/teams.md.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              nodeSelector:
                description: |-
                  NodeSelector picks the nodes that serve the policy. The default is every
                  node. A policy in a file is already on its node, and is served regardless.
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
              priority:
                description: |-
                  Priority decides which policy gets hardware that several
                  reach. The higher priority wins, then the older policy, then the first by name.
                format: int32
                type: integer
              recovery:
                description: |-
                  Recovery says what is done about pods that have lost their device for good. The default is ReplacePods. See
                  docs/reference/recovery.md.
                enum:
                - None
                - ReplacePods
                type: string
              resourceName:
                description: |-
                  ResourceName is what pods request. The default is nodefit.io/<policy name>. Two policies may name one resource if they select
                  different nodes.
                maxLength: 308
                type: string
                x-kubernetes-validations:
                - message: must look like example.com/name
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                - message: may not be under kubernetes.io or start with requests.
                  rule: '!self.contains(''kubernetes.io/'') && !self.startsWith(''requests.'')'
              shares:
                description: Shares is how many containers may hold one device at
                  once. The default is 1.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              udev:
                description: |-
                  Udev also gives a container its devices under the kernel's names, with udev's links to
                  them, their entries in /run/udev/data and their udev events.
                type: boolean
            required:
            - devices
            type: object
          status:
            description: |-
              DevicePolicyStatus sums up the nodes' reports. Every node watches it, so it is
              written at most every 10 seconds, or at once when the policy becomes Ready.

              Its conditions are:

                - `Accepted`, which is false with the reason `Invalid` or `RefusedByNodes`. A node that refuses an edit goes on serving the
                  last good version.
                - `Ready`, which is false with either of those reasons, or with one of those below.
                - `ExtendedResource`, with `api: DRA`: see docs/reference/claims.md#pods-without-a-claim.
                - `Restricted`, whose message lists the namespaces that may use the resource.

              `Ready` has these reasons of its own:

                - `NoDevices`: no node has a device.
                - `UnhealthyDevices`: a device is unhealthy.
                - `WrongHardware`: a container can reach hardware that is not its own.
                - `NotRegistered`: a node has devices, but the resource is not registered with its kubelet.
            properties:
              conditions:
                description: 'Conditions are Accepted and Ready; with api: DRA, ExtendedResource;
                  and with namespaces, Restricted.'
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
              deviceClass:
                description: 'DeviceClass is what claims name. It is set with api:
                  DRA.'
                type: string
              devices:
                description: Devices counts the devices on all nodes, however many
                  shares each has.
                format: int32
                type: integer
              healthy:
                description: Healthy counts those of `devices` that can be handed
                  out.
                format: int32
                type: integer
              nodes:
                description: Nodes counts the nodes that list at least one device.
                format: int32
                type: integer
              notes:
                description: |-
                  Notes are a few of the nodes' remarks, such as paths that another policy
                  serves too, or devices that another policy took.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              resourceName:
                description: ResourceName is what pods request.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name becomes part of a label, so it may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
