apiVersion: v1
kind: Namespace
metadata:
  name: jobset-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things.example.com
spec:
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
---
apiVersion: v1
data:
  controller_manager_config.yaml: |
    kind: Configuration
kind: ConfigMap
metadata:
  name: jobset-manager-config
---
apiVersion: v1
kind: Service
metadata:
  name: jobset-webhook-service
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobset-controller-manager
spec:
  template:
    spec:
      containers:
      - image: example.com/controller
        name: manager
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating
webhooks:
- clientConfig: {}
  name: mthing.kb.io
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating
webhooks:
- clientConfig: {}
  name: vother.kb.io
  sideEffects: None
- clientConfig: {}
  name: vthing.kb.io
  sideEffects: None
