# The server with its own TLS, and MLflow. It needs the Secret `poissa`; see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: poissa
resources: [namespace.yaml, server.yaml, services.yaml, scaling.yaml, mlflow.yaml, network.yaml]
components: [../common]
