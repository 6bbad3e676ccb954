# What every pod shares: the image, and confinement.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  # A reserved name that nobody can publish under. Put your own registry here.
  - {name: poissa, newName: registry.invalid/poissa, newTag: 0.1.0}
patches:
  - target: {kind: Deployment|StatefulSet|Job}
    patch: |
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
      # A Service named mlflow would set MLFLOW_PORT, which MLflow reads as an option.
      - {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
      - op: add
        path: /spec/template/spec/securityContext
        value:
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tmp, emptyDir: {medium: Memory}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tmp, mountPath: /tmp}
  # The same, where a CronJob keeps its pod.
  - target: {kind: CronJob}
    patch: |
      - {op: add, path: /spec/jobTemplate/spec/template/spec/automountServiceAccountToken, value: false}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/enableServiceLinks, value: false}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/securityContext
        value:
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/securityContext
        value:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/volumes/-
        value: {name: tmp, emptyDir: {medium: Memory}}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-
        value: {name: tmp, mountPath: /tmp}
