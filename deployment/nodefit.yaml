# Rendered from the Helm chart by deployment/render.sh. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: nodefit
  labels:
    # The node pod mounts host paths, and uses the host's network.
    pod-security.kubernetes.io/enforce: privileged
---
# GKE admits a pod of these classes only in a namespace that has a quota for them. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodefit-critical-pods
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}

---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodefit-controller
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nodefit
      app.kubernetes.io/instance: "nodefit"
      app.kubernetes.io/component: controller

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodefit-companion
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodefit-controller
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
---
# The controller fills in `data`. It is made here so that the controller needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: nodefit-webhook
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
type: Opaque

---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodefit-controller
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
data:
  config.yaml: "{}"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodefit-plugin
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
data:
  plugin.yaml: |
    {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: nodefeaturerules.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  names:
    kind: NodeFeatureRule
    listKind: NodeFeatureRuleList
    plural: nodefeaturerules
    shortNames:
    - nfr
    singular: nodefeaturerule
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              rules:
                items:
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      type: object
                    extendedResources:
                      additionalProperties:
                        type: string
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    labelsTemplate:
                      type: string
                    matchAny:
                      items:
                        properties:
                          matchFeatures:
                            items:
                              properties:
                                feature:
                                  type: string
                                matchExpressions:
                                  additionalProperties:
                                    properties:
                                      op:
                                        enum:
                                        - In
                                        - NotIn
                                        - InRegexp
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Ge
                                        - Lt
                                        - Le
                                        - GtLt
                                        - GeLe
                                        - IsTrue
                                        - IsFalse
                                        type: string
                                      type:
                                        type: string
                                      value:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - op
                                    type: object
                                  type: object
                                matchName:
                                  properties:
                                    op:
                                      enum:
                                      - In
                                      - NotIn
                                      - InRegexp
                                      - Exists
                                      - DoesNotExist
                                      - Gt
                                      - Ge
                                      - Lt
                                      - Le
                                      - GtLt
                                      - GeLe
                                      - IsTrue
                                      - IsFalse
                                      type: string
                                    type:
                                      type: string
                                    value:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - op
                                  type: object
                              required:
                              - feature
                              type: object
                            type: array
                        required:
                        - matchFeatures
                        type: object
                      type: array
                    matchFeatures:
                      items:
                        properties:
                          feature:
                            type: string
                          matchExpressions:
                            additionalProperties:
                              properties:
                                op:
                                  enum:
                                  - In
                                  - NotIn
                                  - InRegexp
                                  - Exists
                                  - DoesNotExist
                                  - Gt
                                  - Ge
                                  - Lt
                                  - Le
                                  - GtLt
                                  - GeLe
                                  - IsTrue
                                  - IsFalse
                                  type: string
                                type:
                                  type: string
                                value:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - op
                              type: object
                            type: object
                          matchName:
                            properties:
                              op:
                                enum:
                                - In
                                - NotIn
                                - InRegexp
                                - Exists
                                - DoesNotExist
                                - Gt
                                - Ge
                                - Lt
                                - Le
                                - GtLt
                                - GeLe
                                - IsTrue
                                - IsFalse
                                type: string
                              type:
                                type: string
                              value:
                                items:
                                  type: string
                                type: array
                            required:
                            - op
                            type: object
                        required:
                        - feature
                        type: object
                      type: array
                    name:
                      type: string
                    taints:
                      items:
                        properties:
                          effect:
                            type: string
                          key:
                            type: string
                          timeAdded:
                            format: date-time
                            type: string
                          value:
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                    vars:
                      additionalProperties:
                        type: string
                      type: object
                    varsTemplate:
                      type: string
                  required:
                  - name
                  type: object
                type: array
            required:
            - rules
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: nodefeatures.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  names:
    kind: NodeFeature
    listKind: NodeFeatureList
    plural: nodefeatures
    singular: nodefeature
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              features:
                properties:
                  attributes:
                    additionalProperties:
                      properties:
                        elements:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - elements
                      type: object
                    type: object
                  flags:
                    additionalProperties:
                      properties:
                        elements:
                          additionalProperties:
                            type: object
                          type: object
                      required:
                      - elements
                      type: object
                    type: object
                  instances:
                    additionalProperties:
                      properties:
                        elements:
                          items:
                            properties:
                              attributes:
                                additionalProperties:
                                  type: string
                                type: object
                            required:
                            - attributes
                            type: object
                          type: array
                      required:
                      - elements
                      type: object
                    type: object
                type: object
              labels:
                additionalProperties:
                  type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: deviceaccesses.nodefit.io
spec:
  group: nodefit.io
  names:
    kind: DeviceAccess
    listKind: DeviceAccessList
    plural: deviceaccesses
    singular: deviceaccess
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DeviceAccess gathers the namespaces of all DevicePolicies in one object, so that admission costs the same however many policies there
          are. The controller writes it, and only the chart's ValidatingAdmissionPolicy reads it.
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
            description: DeviceAccessSpec covers only the resources that are restricted.
            properties:
              deviceClasses:
                additionalProperties:
                  type: string
                description: DeviceClasses maps a DeviceClass to its resource, for
                  the restricted resources that are served through DRA.
                type: object
              resources:
                additionalProperties:
                  description: Restrictions are the lists of all policies that name
                    one resource. A pod may go to any node, so its namespace must
                    be on every list.
                  items:
                    description: Restriction is the list of namespaces of one DevicePolicy.
                    properties:
                      namespaces:
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      policy:
                        type: string
                    required:
                    - namespaces
                    - policy
                    type: object
                  type: array
                description: Resources maps each resource to its lists of namespaces.
                type: object
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: nodeagents.nodefit.io
spec:
  group: nodefit.io
  names:
    categories:
    - nodefit
    kind: NodeAgent
    listKind: NodeAgentList
    plural: nodeagents
    singular: nodeagent
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.wantToRun
      name: Wanted
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeAgent runs somebody's DaemonSet where it is wanted, and sends the workloads
          that need it only to nodes where it is ready.

          It is cluster-scoped. docs/node-agent.md has an example. On a Node:

            - The label `run.nodefit.io/<name>=true` is there while the agent is wanted. If a node pool set the label in advance, the
              controller takes it over.
            - The label `ready.nodefit.io/<name>=<variant>` is there from when the agent's pod is Ready with a container started since the
              last boot, until the node reboots or the agent is no longer wanted there. The variant is the pod's `nodefit.io/variant`
              label, or `true`.
            - The annotation `boot.nodefit.io/<name>` is there to record the container that the controller last saw ready. After a reboot,
              a pod's status still says Ready for a while, so the controller ignores the recorded container for up to 5 minutes.
            - The start-up taint is there until the agent is ready or not wanted. If the taint comes back, it is removed again. A taint
              that several agents share stays until each is ready or not wanted.

          Until a new node has reported its hardware, its run label and start-up taint stay as they are, if `nodes` depends on devices, on
          `feature.node.kubernetes.io` labels, or on a label that a rule may set.

          Deleting the NodeAgent removes the ready label. The run label stays for as long as any DaemonSet selects on it. An invalid
          NodeAgent leaves run labels and taints as they are, and its ready label still follows the readiness of its pods.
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
            description: NodeAgentSpec says where an agent runs, and who needs it.
            properties:
              daemonSet:
                description: DaemonSet is the agent. It should select on run.nodefit.io/<name>,
                  and is never changed.
                properties:
                  name:
                    description: Name is the DaemonSet's.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace is the DaemonSet's.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
              gracePeriod:
                description: GracePeriod is how long Withdraw waits. The default is
                  60s.
                pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                type: string
              nodes:
                description: 'Nodes says where the agent is wanted: on every node
                  that any entry picks. With no entries, it is wanted nowhere.'
                items:
                  description: NodeSource is one reason to want an agent on a node.
                  properties:
                    devicePolicy:
                      description: DevicePolicy picks the nodes where that policy
                        has devices, healthy or not.
                      maxLength: 63
                      minLength: 1
                      type: string
                    selector:
                      description: |-
                        Selector picks nodes by their labels; {} picks all. It may not use keys under
                        run.nodefit.io or ready.nodefit.io.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of selector and devicePolicy
                    rule: has(self.selector) != has(self.devicePolicy)
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              onNotReady:
                description: |-
                  OnNotReady says what becomes of the ready label when the agent turns unready.
                  The default is Keep.
                enum:
                - Keep
                - Withdraw
                type: string
              startupTaint:
                description: |-
                  StartupTaint is the key of a taint that new nodes come with. It is taken off when the agent is ready there, or not wanted. It
                  needs a prefix. Under kubernetes.io and k8s.io, only Cluster Autoscaler's are allowed.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: may not be one of Kubernetes' own taints
                  rule: '!self.matches(''(^|[.])(kubernetes|k8s)[.]io/'') || self.contains(''.cluster-autoscaler.kubernetes.io/'')'
              workloads:
                description: Workloads are the pods that need the agent. By default
                  there are none.
                properties:
                  namespaceSelector:
                    description: NamespaceSelector picks the pods' namespaces. The
                      default is all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  podSelector:
                    description: PodSelector picks pods by their labels. The default
                      is all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  resourceName:
                    description: 'ResourceName is what pods are made to request under
                      steer: Resource.'
                    maxLength: 308
                    type: string
                  steer:
                    description: Steer says what is added to each pod. The default
                      is Affinity.
                    enum:
                    - Affinity
                    - Resource
                    - None
                    type: string
                  variant:
                    description: Variant is the label `nodefit.io/variant` that the
                      agent's pod must have. The default is "true".
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'resourceName goes with steer: Resource'
                  rule: has(self.resourceName) == (has(self.steer) && self.steer ==
                    'Resource')
                - message: needs a namespaceSelector or a podSelector; {} selects
                    all
                  rule: has(self.namespaceSelector) || has(self.podSelector) || (has(self.steer)
                    && self.steer == 'None')
            required:
            - daemonSet
            type: object
          status:
            description: |-
              NodeAgentStatus counts nodes by how the DaemonSet stands there.

              An untolerated NoExecute taint stops both a new pod and a running one. An untolerated NoSchedule taint, too little of a resource,
              or a host port in use stops only a new pod. DaemonSets' default tolerations count, and the scheduler's verdict on the agent's pod
              gives resources and ports.

              `Accepted` is false with the reason `Invalid`, `DaemonSetMissing` or `DaemonSetNotSelecting`. `Ready` is false with any of those,
              `Blocked`, `NoNodes` or `PodsNotReady`.
            properties:
              blockers:
                description: Blockers are the first ten nodes that lack the agent
                  and cannot start it.
                items:
                  description: Blocker is why an agent cannot start on a node.
                  properties:
                    node:
                      type: string
                    reason:
                      type: string
                  required:
                  - node
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              ready:
                description: Ready counts those nodes on which the agent's pod is
                  ready now.
                format: int32
                type: integer
              shouldContinueRunning:
                description: ShouldContinueRunning counts those nodes on which a pod
                  that is there should stay.
                format: int32
                type: integer
              shouldSchedule:
                description: ShouldSchedule counts those nodes on which a new pod
                  could start now.
                format: int32
                type: integer
              wantToRun:
                description: WantToRun counts the nodes that the DaemonSet's node
                  name, selector and required affinity pick.
                format: int32
                type: integer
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: previews.nodefit.io
spec:
  group: nodefit.io
  names:
    kind: Preview
    listKind: PreviewList
    plural: previews
    singular: preview
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Preview asks nodes what a change of DevicePolicies and HostSetups would do. It
          changes nothing. Each node answers once, in its NodeDevices. kubectl nodefit plan
          creates it, and deletes it again.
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
            description: PreviewSpec is the change, and the nodes to ask about it.
            properties:
              allowModules:
                description: AllowModules are the modules that nodefit-setup will
                  be allowed to load, on a node where it does not run yet.
                items:
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              devicePolicies:
                items:
                  description: Proposal is an object as it would be.
                  properties:
                    name:
                      maxLength: 63
                      minLength: 1
                      type: string
                    spec:
                      description: Spec is unset if the object would be deleted. The
                        nodes validate it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              hostSetups:
                items:
                  description: Proposal is an object as it would be.
                  properties:
                    name:
                      maxLength: 63
                      minLength: 1
                      type: string
                    spec:
                      description: Spec is unset if the object would be deleted. The
                        nodes validate it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              nodeSelectors:
                description: NodeSelectors are label selectors, as kubectl takes them.
                  A node answers if any of them selects it.
                items:
                  type: string
                maxItems: 2048
                type: array
                x-kubernetes-list-type: atomic
            required:
            - nodeSelectors
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: noderesourcetopologies.topology.node.k8s.io
spec:
  group: topology.node.k8s.io
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    plural: noderesourcetopologies
    shortNames:
    - node-res-topo
    singular: noderesourcetopology
  scope: Cluster
  versions:
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          attributes:
            items:
              properties:
                name:
                  type: string
                value:
                  type: string
              required:
              - name
              - value
              type: object
            type: array
          kind:
            type: string
          metadata:
            type: object
          topologyPolicies:
            items:
              type: string
            type: array
          zones:
            items:
              properties:
                attributes:
                  items:
                    properties:
                      name:
                        type: string
                      value:
                        type: string
                    required:
                    - name
                    - value
                    type: object
                  type: array
                costs:
                  items:
                    properties:
                      name:
                        type: string
                      value:
                        format: int64
                        type: integer
                    required:
                    - name
                    - value
                    type: object
                  type: array
                name:
                  type: string
                parent:
                  type: string
                resources:
                  items:
                    properties:
                      allocatable:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      available:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      capacity:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      name:
                        type: string
                    required:
                    - allocatable
                    - available
                    - capacity
                    - name
                    type: object
                  type: array
                type:
                  type: string
              required:
              - name
              - type
              type: object
            type: array
        required:
        - zones
        type: object
    served: true
    storage: true

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-companion
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [nodefit.io]
    resources: [previews, devicepolicies]
    verbs: [list, watch]
  - apiGroups: [nodefit.io]
    resources: [nodedevices]
    verbs: [list, watch, create, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-controller
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [nodefit.io]
    resources: [devicepolicies, nodeagents]
    verbs: [list, watch]
  - apiGroups: [nodefit.io]
    resources: [devicepolicies/status, nodeagents/status]
    verbs: [patch]
  - apiGroups: [nodefit.io]
    resources: [deviceaccesses]
    resourceNames: [cluster]
    verbs: [get, create, patch]
  - apiGroups: [nodefit.io]
    resources: [nodedevices]
    verbs: [list, watch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [nodefit-controller]
    verbs: [get]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["nodefit-webhook"]
    verbs: [list, watch, update]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures]
    verbs: [list, watch, delete]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodefit-view
  labels:
    app.kubernetes.io/component: user-role
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [nodefit.io]
    resources: [devicepolicies, hostsetups, nodeagents, nodedevices]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeatures]
    verbs: [get, list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodefit-admin
  labels:
    app.kubernetes.io/component: user-role
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nodefit.io]
    resources: [devicepolicies, hostsetups, nodeagents, nodedevices]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeatures]
    verbs: [get, list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
  - apiGroups: [nodefit.io]
    resources: [devicepolicies, nodeagents]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [nodefit.io]
    resources: [previews]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodefit-setup-admin
  labels:
    app.kubernetes.io/component: user-role
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups: [nodefit.io]
    resources: [hostsetups]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodefit-cli
  labels:
    app.kubernetes.io/component: user-role
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups: [nodefit.io]
    resources: [devicepolicies, hostsetups, nodeagents, nodedevices]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeatures]
    verbs: [get, list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, replicationcontrollers, services]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodefit-controller, "nodefit-brake"]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["nodefit-webhook"]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [get, list]

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-companion
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodefit-companion}
subjects:
  - {kind: ServiceAccount, name: nodefit-companion, namespace: "nodefit"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodefit-controller}
subjects:
  - {kind: ServiceAccount, name: nodefit-controller, namespace: "nodefit"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-companion
  namespace: nodefit
rules:
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures]
    verbs: [list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-controller
  namespace: nodefit
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["nodefit-controller"]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["nodefit-webhook"]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["nodefit-brake"]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-companion
  namespace: nodefit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodefit-companion}
subjects:
  - {kind: ServiceAccount, name: nodefit-companion, namespace: "nodefit"}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
  name: nodefit-controller
  namespace: nodefit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodefit-controller}
subjects:
  - {kind: ServiceAccount, name: nodefit-controller, namespace: "nodefit"}

---
apiVersion: v1
kind: Service
metadata:
  name: nodefit-webhook
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/instance: "nodefit"
    app.kubernetes.io/component: controller
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodefit-node
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodefit
      app.kubernetes.io/instance: "nodefit"
      app.kubernetes.io/component: node
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node
        app.kubernetes.io/instance: nodefit
        app.kubernetes.io/name: nodefit
    spec:
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      securityContext:
        runAsGroup: 0
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - operator: Exists
      # Link events and routes exist only in the host's network namespace.
      hostNetwork: true
      serviceAccountName: nodefit-companion
      # The token is projected into the companion alone.
      automountServiceAccountToken: false
      containers:
        - name: plugin
          image: localhost/nodefit:0.3.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          # It changes running containers. allowPrivilegeEscalation cannot be false with SYS_ADMIN.
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, MKNOD, NET_ADMIN, SETUID, SETGID, SYS_CHROOT, SYSLOG]
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          command: [/nodefit-plugin]
          args:
            - --host-root=/host
            - --config=/etc/nodefit/plugin.yaml
            - --state-dir=/var/lib/nodefit
            - --device-plugin-dir=/var/lib/kubelet/device-plugins
            - --kubelet-root-dir=/var/lib/kubelet
            - --runtime-root=/host
            - --live=true
            - --proc-dir=/host-proc
            - --log-level=info
            - "--allow-path=/dev"
            - "--allow-path=/run/udev/data"
            - --cdi-dir=/var/run/cdi
            - --plugin-registry-dir=/plugins_registry
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          # No probe, since each exec costs more than a minute of the plugin. It ends itself if it hangs, and the companion is ready only while connected to it.
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 50m
              memory: 24Mi
          volumeMounts:
            - {name: state, mountPath: "/var/lib/nodefit"}
            # Without the propagation, this container would keep other pods' volumes mounted after they have gone.
            - {name: kubelet, mountPath: "/var/lib/kubelet", readOnly: true, mountPropagation: HostToContainer}
            - {name: device-plugins, mountPath: "/var/lib/kubelet/device-plugins"}
            - {name: proc, mountPath: /host-proc, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: plugin-registry, mountPath: /plugins_registry}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            # The host's mount table shows which disks it uses.
            - {name: mounts, mountPath: /host/proc/1/mountinfo, readOnly: true}
            - {name: plugin-config, mountPath: /etc/nodefit, readOnly: true}
            - {name: features, mountPath: /host/etc/kubernetes/node-feature-discovery/features.d, readOnly: true}
            - {name: device-info, mountPath: /host/var/run/k8s.cni.cncf.io/devinfo/dp}
            - name: host-boot-347a1e
              mountPath: "/host/boot"
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-dev-938b99
              mountPath: "/host/dev"
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-lib-4b2f44
              mountPath: "/host/lib"
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-run-b3d46f
              mountPath: "/host/run"
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-sys-0bb7b4
              mountPath: "/host/sys"
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-usr-lib-5289cd
              mountPath: "/host/usr/lib"
              readOnly: true
              recursiveReadOnly: IfPossible
        - name: companion
          image: "localhost/nodefit:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [/nodefit-companion]
          args:
            - --namespace=nodefit
            - --state-dir=/var/lib/nodefit
            - --kubelet-root-dir=/var/lib/kubelet
            - --features=true
            - --dra=true
            - --topology=true
            - --listen=[$(HOST_IP)]:29817
            - --log-level=info
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          ports:
            - {name: http, containerPort: 29817}
          startupProbe:
            httpGet: {"path":"/healthz","port":"http"}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {"path":"/healthz","port":"http"}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {"path":"/readyz","port":"http"}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 5m
              memory: 32Mi
          volumeMounts:
            - {name: state, mountPath: "/var/lib/nodefit", readOnly: true}
            - {name: pod-resources, mountPath: "/var/lib/kubelet/pod-resources", readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: "/var/lib/nodefit", type: DirectoryOrCreate}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: device-plugins
          hostPath: {path: "/var/lib/kubelet/device-plugins", type: Directory}
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        - name: plugin-registry
          hostPath: {path: "/var/lib/kubelet/plugins_registry", type: DirectoryOrCreate}
        - name: os-release
          hostPath: {path: /etc/os-release, type: File}
        - name: mounts
          hostPath: {path: /proc/1/mountinfo, type: File}
        - name: plugin-config
          configMap: {name: nodefit-plugin}
        - name: features
          hostPath: {path: "/etc/kubernetes/node-feature-discovery/features.d", type: DirectoryOrCreate}
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
        - name: host-boot-347a1e
          hostPath: {path: "/boot", type: DirectoryOrCreate}
        - name: host-dev-938b99
          hostPath: {path: "/dev", type: Directory}
        - name: host-lib-4b2f44
          hostPath: {path: "/lib", type: DirectoryOrCreate}
        - name: host-run-b3d46f
          hostPath: {path: "/run", type: Directory}
        - name: host-sys-0bb7b4
          hostPath: {path: "/sys", type: Directory}
        - name: host-usr-lib-5289cd
          hostPath: {path: "/usr/lib", type: DirectoryOrCreate}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodefit-controller
  namespace: "nodefit"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nodefit
      app.kubernetes.io/instance: "nodefit"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: nodefit
        app.kubernetes.io/name: nodefit
    spec:
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      serviceAccountName: nodefit-controller
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller
              app.kubernetes.io/instance: nodefit
              app.kubernetes.io/name: nodefit
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: controller
          image: "localhost/nodefit:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [/nodefit-controller]
          args:
            - --namespace=nodefit
            - --listen=:8080
            - --config=/etc/nodefit/config.yaml
            - --instance=
            - --features=true
            - --topology=true
            - --dra=true
            - --owner-role=nodefit-controller
            - --leader-elect
            - --webhook-listen=:9443
            - --webhook-drain=3s
            - --webhook-external-certificate=false
            - --log-level=info
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          startupProbe:
            httpGet: {"path":"/healthz","port":"http"}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {"path":"/healthz","port":"http"}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {"path":"/readyz","port":"http"}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 64Mi
          volumeMounts:
            - {name: config, mountPath: /etc/nodefit, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: nodefit-controller
---
# The controller fills in `webhooks`. The field is left out, not empty, so that an upgrade neither resets nor claims it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nodefit-webhook
  annotations:
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
---
# Refuses at once the pods and claims that a node would refuse for their namespace. It is evaluated once for each, with the
# DeviceAccess that the controller makes of all DevicePolicies.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodefit-namespaces
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  # With Fail, every pod in the cluster would be refused whenever the API server does not know the kind DeviceAccess.
  failurePolicy: Ignore
  paramKind: {apiVersion: nodefit.io/v1alpha1, kind: DeviceAccess}
  matchConstraints:
    # No update or subresource can add a device to a pod or to a claim.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims, resourceclaimtemplates], operations: [CREATE]}
  matchConditions:
    - name: something-is-restricted
      expression: has(params.spec.resources)
    # Most pods stop here. Whatever a container has a limit for, defaulting has given it a request for.
    - name: asks-for-an-extended-resource
      expression: >-
        request.resource.resource != "pods" || (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers).exists(c,
        c.?resources.?requests.orValue({}).exists(name, name.contains("/")))
  variables:
    - name: spec
      expression: dyn(object).spec
    - name: classes
      expression: params.spec.?deviceClasses.orValue({})
    # Each of the next two has a list of resources for each container or request.
    - name: ofContainers
      expression: >-
        request.resource.resource != "pods" ? [] : (variables.spec.?initContainers.orValue([]) + variables.spec.containers).map(c,
        c.?resources.?requests.orValue({}).map(name, name.contains("/") && c.resources.requests[name] != "0",
        name.startsWith("deviceclass.resource.kubernetes.io/") ? variables.classes[?name.split("/")[1]].orValue("") : name))
    - name: ofRequests
      expression: >-
        request.resource.resource == "pods" ? [] : variables.spec.?spec.orValue(variables.spec).?devices.?requests.orValue([]).map(r,
        r.?firstAvailable.orValue([r.?exactly.orValue({})]).map(s, variables.classes[?s.?deviceClassName.orValue("")].orValue("")))
    - name: refused
      expression: >-
        (variables.ofContainers + variables.ofRequests).map(names, names.filter(name,
        params.spec.resources[?name].orValue([]).exists(r, !(request.namespace in r.namespaces)))).filter(names, size(names) > 0)
  validations:
    - expression: size(variables.refused) == 0
      messageExpression: >-
        "the DevicePolicy " + params.spec.resources[variables.refused[0][0]].filter(r, !(request.namespace in r.namespaces))[0].policy +
        " does not allow the namespace " + request.namespace + " to use " + variables.refused[0][0]
      reason: Forbidden
---
# All companions share one account, and RBAC cannot tell them apart. Their tokens name their nodes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodefit-own-reports
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nfd.k8s-sigs.io]
        apiVersions: ["*"]
        resources: [nodefeatures]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [nodefit.io]
        apiVersions: ["*"]
        resources: [nodedevices]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        resources: [resourceslices]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-a-companion
      expression: request.userInfo.username == "system:serviceaccount:nodefit:nodefit-companion"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
    - name: subject
      expression: 'dyn(request.operation == "DELETE" ? oldObject : object)'
    - name: report
      expression: variables.subject.metadata
    - name: isSlice
      expression: request.resource.resource == "resourceslices"
  validations:
    - expression: variables.node != ""
      message: the token names no node, as that of a running pod does
      reason: Forbidden
    - expression: >-
        (variables.isSlice || variables.report.name == variables.node) &&
        variables.report.?labels[?"nfd.node.kubernetes.io/node-name"].orValue(variables.node) == variables.node &&
        variables.report.?annotations[?"nodefit.io/node-name"].orValue(variables.node) == variables.node &&
        variables.report.?ownerReferences.orValue([]).all(owner, owner.kind == "Node" && owner.name == variables.node)
      messageExpression: '"a token of the node " + variables.node + " serves only for the reports of that node"'
      reason: Forbidden
    # An update cannot change a slice's node, driver or pool.
    - expression: >-
        !variables.isSlice ||
        variables.subject.spec.?nodeName.orValue("") == variables.node && variables.subject.spec.driver == "nodefit.io" &&
        variables.subject.spec.pool.name.startsWith(variables.node + "/") &&
        variables.report.name.startsWith(variables.node + "-") && variables.report.name.endsWith("-" + string(size(variables.node)))
      messageExpression: '"a token of the node " + variables.node + " serves only for the ResourceSlices of nodefit.io on that node"'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodefit-namespaces
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: nodefit-namespaces
  paramRef: {name: cluster, parameterNotFoundAction: Allow}
  validationActions: [Deny]

---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodefit-own-reports
  labels:
    app.kubernetes.io/component: companion
    app.kubernetes.io/instance: nodefit
    app.kubernetes.io/name: nodefit
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: nodefit-own-reports
  validationActions: [Deny]
