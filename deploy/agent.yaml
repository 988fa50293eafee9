# An agent that offers the namespace hanse-jobs to a site that runs elsewhere. The volume has its key and jobs' logs.
# Set the image in both places, and first store the string from `hanse node invite`:
#   kubectl --namespace hanse create secret generic hanse-agent --from-literal=join=STRING
apiVersion: v1
kind: Service
metadata: {name: hanse-agent, namespace: hanse}
spec:
  selector: {app: hanse-agent}
  ports:
    - {name: pods, port: 7445}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hanse-agent, namespace: hanse}
spec:
  serviceName: hanse-agent
  replicas: 1
  selector:
    matchLabels: {app: hanse-agent}
  template:
    metadata:
      labels: {app: hanse-agent}
    spec:
      serviceAccountName: hanse-agent
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: agent
          image: localhost/hanse:1
          args:
            - agent
            - --offer=runtime=kubernetes,namespace=hanse-jobs,image=localhost/hanse:1,address=$(HANSE_AGENT_SERVICE_HOST),port=7445
          env:
            - name: HANSE_JOIN
              valueFrom:
                secretKeyRef: {name: hanse-agent, key: join}
          readinessProbe:
            tcpSocket: {port: 7445}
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
          requests: {storage: 20Gi}
