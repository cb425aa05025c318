# Needs the Secret "callstead", with the keys tokens.json and nats-token. docs/cluster.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodes.yaml, workers.yaml]
images:
  - name: callstead
    newName: callstead # where you pushed the image
    newTag: dev
