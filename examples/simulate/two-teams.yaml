# A working day of two teams on four GPU nodes. Try a change with:
#   hanse simulate two-teams.yaml more-for-research.yaml
apiVersion: hanse/v1
kind: Simulation
stopTime: 10s
nodes:
  - name: gpu
    count: 4
    capacity: {cpu: 32, nvidia.com/gpu: 4}
jobs:
  - name: train
    queue: research
    count: 6
    every: 70m
    duration: 1h
    replicas: 2
    resources: {cpu: 16, nvidia.com/gpu: 4}
  - name: score
    queue: product
    count: 150
    start: 30m
    every: 2m
    duration: 20m
    resources: {cpu: 4, nvidia.com/gpu: 1}
  - name: giant
    queue: research
    duration: 1h
    resources: {cpu: 16, nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 12}
