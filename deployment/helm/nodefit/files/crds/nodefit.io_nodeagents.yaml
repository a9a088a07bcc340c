---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
