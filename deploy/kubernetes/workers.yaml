apiVersion: apps/v1
kind: Deployment
metadata:
  name: callstead-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: callstead-worker}
  template:
    metadata:
      labels: {app: callstead-worker}
    spec:
      terminationGracePeriodSeconds: 30 # above --grace
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with CALLSTEAD_
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: callstead # or your own program's, without --demo
          args: ["worker", "--demo", "--nats=nats://callstead-nats:4222", "--log-format=json"]
          env:
            - name: CALLSTEAD_NATS_TOKEN
              valueFrom:
                secretKeyRef: {name: callstead, key: nats-token}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp} # for the demo's ledger
      volumes:
        - {name: tmp, emptyDir: {}}
