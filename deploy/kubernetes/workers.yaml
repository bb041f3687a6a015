apiVersion: apps/v1
kind: Deployment
metadata: { name: prostate-node-worker }
spec:
  replicas: 2
  strategy: { type: Recreate }  # A second pod would find no free GPU.
  selector: { matchLabels: { app: prostate-node-worker } }
  template:
    metadata: { labels: { app: prostate-node-worker } }
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # A Service named prostate-node would set variables that read as the node's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: prostate-node } }
        - { name: config, configMap: { name: prostate-node } }
        - { name: tmp, emptyDir: {} }
      containers:
        - name: worker
          image: prostate-node:cuda
          args: [worker]
          env:
            - { name: PROSTATE_NODE_DATA_DIR, value: /data/node }
            - { name: PROSTATE_NODE_DATABASE_URL, value: "postgresql://node@prostate-node-database/node" }
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: prostate-node-database, key: password } }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /config }
            - { name: tmp, mountPath: /tmp }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: "1" }
