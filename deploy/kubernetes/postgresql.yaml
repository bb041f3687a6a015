apiVersion: apps/v1
kind: StatefulSet
metadata: { name: prostate-node-database }
spec:
  serviceName: prostate-node-database
  selector: { matchLabels: { app: prostate-node-database } }
  template:
    metadata: { labels: { app: prostate-node-database } }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgresql
          image: postgres:15
          env:
            - { name: POSTGRES_USER, value: node }
            - { name: PGDATA, value: /var/lib/postgresql/data/node }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: prostate-node-database, key: password } }
          volumeMounts: [{ name: data, mountPath: /var/lib/postgresql/data }]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          readinessProbe:
            exec: { command: [pg_isready, --username=node] }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: prostate-node-database }
spec:
  clusterIP: None
  selector: { app: prostate-node-database }
  ports: [{ port: 5432 }]
