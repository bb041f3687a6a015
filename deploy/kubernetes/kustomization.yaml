# See docs/deployment.md. It needs a Secret named prostate-node-database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [node.yaml, workers.yaml, postgresql.yaml]
configMapGenerator:
  - name: prostate-node
    files: [node.toml]
images:
  - name: prostate-node
    newName: registry.example.org/prostate-node
