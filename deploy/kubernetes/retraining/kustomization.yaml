# Apart from ../base, so that deploying never trains.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: poissa
resources: [cronjob.yaml]
components: [../common]
