# For a cluster with Istio sidecars: the mesh encrypts, and tokens still give callers their scopes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: poissa
resources: [../base, istio.yaml]
patches:
  # The port is now plaintext, and under this name Istio balances each call.
  - target: {kind: Service, name: poissa|poissa-pods}
    patch: |
      - {op: replace, path: /spec/ports/0/name, value: grpc}
  - target: {kind: Deployment, name: poissa}
    patch: |
      - {op: add, path: /spec/template/metadata/labels/sidecar.istio.io~1inject, value: "true"}
      - {op: test, path: /spec/template/spec/containers/0/args/9, value: --tls-key=/etc/poissa/tls.key}
      - {op: remove, path: /spec/template/spec/containers/0/args/9}
      - {op: replace, path: /spec/template/spec/containers/0/args/8, value: --behind-mesh}
      - {op: replace, path: /spec/template/spec/containers/0/ports/0/name, value: grpc}
      # Readiness only: health says NOT_SERVING until there is a model, and a restart would not help.
      - {op: remove, path: /spec/template/spec/containers/0/readinessProbe/httpGet}
      - op: add
        path: /spec/template/spec/containers/0/readinessProbe/grpc
        value: {port: 50051, service: poissa.v1.AbsenceService}
      # Without the sidecar the port would be unencrypted, so the server then does not start.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: SIDECAR
          valueFrom:
            fieldRef: {fieldPath: "metadata.annotations['sidecar.istio.io/status']"}
      - op: add
        path: /spec/template/spec/containers/0/command
        value: [sh, -c, ': "${SIDECAR:?Istio did not add its sidecar to this pod}"; exec poissa "$@"', sh]
