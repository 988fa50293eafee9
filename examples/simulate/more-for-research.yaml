# A change to try on two-teams.yaml: an even split, so that a training job fits its team's share.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec:
  reclaimable: true
  deserved: {nvidia.com/gpu: 8}
