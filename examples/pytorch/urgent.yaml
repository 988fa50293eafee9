apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
spec:
  template:
    spec:
      priorityClassName: urgent
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "1"]
          resources:
            requests: {cpu: 2}
