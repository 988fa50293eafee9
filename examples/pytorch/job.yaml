apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  runPolicy:
    backoffLimit: 2
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: trainer # `hanse up --image trainer=DIR` says which environment that is
              command: [python, -m, train]
              resources:
                requests: {cpu: 1}
    Worker:
      replicas: 2
      template: *pod
