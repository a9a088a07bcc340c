---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
