# A site whose node is the namespace hanse-jobs. Its keys, tables and logs are on the volume.
# Set the image in both places, and first store the string from `hanse domain create`:
#   kubectl --namespace hanse create secret generic hanse-site --from-literal=join=STRING
apiVersion: v1
kind: Service
metadata: {name: hanse-site, namespace: hanse}
spec:
  selector: {app: hanse-site}
  ports:
    - {name: api, port: 7444}
    - {name: pods, port: 7445}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hanse-site, namespace: hanse}
spec:
  serviceName: hanse-site
  replicas: 1
  selector:
    matchLabels: {app: hanse-site}
  template:
    metadata:
      labels: {app: hanse-site}
    spec:
      serviceAccountName: hanse-agent
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: site
          image: localhost/hanse:1
          args:
            - site
            - --listen=0.0.0.0:7444
            - --url=https://$(HANSE_SITE_SERVICE_HOST):7444
            - --node=pods:runtime=kubernetes,namespace=hanse-jobs,image=localhost/hanse:1,address=$(HANSE_SITE_SERVICE_HOST),port=7445
          env:
            - name: HANSE_JOIN
              valueFrom:
                secretKeyRef: {name: hanse-site, key: join}
          readinessProbe:
            tcpSocket: {port: 7444}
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
          requests: {storage: 50Gi}
