# A hub. Set the image, and make --url the address at which sites reach the Service.
apiVersion: v1
kind: Service
metadata: {name: hanse-hub, namespace: hanse}
spec:
  selector: {app: hanse-hub}
  ports:
    - {name: hub, port: 7443}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hanse-hub, namespace: hanse}
spec:
  serviceName: hanse-hub
  replicas: 1
  selector:
    matchLabels: {app: hanse-hub}
  template:
    metadata:
      labels: {app: hanse-hub}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: hub
          image: localhost/hanse:1
          args:
            - hub
            - --listen=0.0.0.0:7443
            - --url=https://$(HANSE_HUB_SERVICE_HOST):7443
          readinessProbe:
            tcpSocket: {port: 7443}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hanse}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
