apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {colour: {type: string}, text: {type: string}}}
            status: {type: object, properties: {colour: {type: string}, published: {type: boolean}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: widgets}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: controller, namespace: widgets}
rules:
  - {apiGroups: [example.com], resources: [widgets], verbs: [watch]}
  - {apiGroups: [example.com], resources: [widgets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: controller, namespace: widgets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: controller}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: widgets}
