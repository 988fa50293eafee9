# Kueue's baseline scenario for its scheduler: 5 cohorts of 6 queues, and 500 jobs for each queue.
apiVersion: hanse/v1
kind: Simulation
nodes:
  - {name: all, capacity: {cpu: 600}}  # the scenario is about quota alone
jobs:
  - name: small
    queues: &every-queue [
      a1, a2, a3, a4, a5, a6,
      b1, b2, b3, b4, b5, b6,
      c1, c2, c3, c4, c5, c6,
      d1, d2, d3, d4, d5, d6,
      e1, e2, e3, e4, e5, e6]
    count: 350
    start: 100ms
    every: 100ms
    duration: 200ms
    priority: 50
    resources: {cpu: 1}
  - name: medium
    queues: *every-queue
    count: 100
    start: 500ms
    every: 500ms
    duration: 500ms
    priority: 100
    resources: {cpu: 5}
  - name: large
    queues: *every-queue
    count: 50
    start: 1200ms
    every: 1200ms
    duration: 1000ms
    priority: 200
    resources: {cpu: 20}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueueList
items:
  - metadata: {name: a1}
    spec: &a
      cohortName: a
      namespaceSelector: {}
      preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
      resourceGroups:
        - coveredResources: [cpu]
          flavors:
            - name: any
              resources: [{name: cpu, nominalQuota: 20, borrowingLimit: 100}]
  - {metadata: {name: a2}, spec: *a}
  - {metadata: {name: a3}, spec: *a}
  - {metadata: {name: a4}, spec: *a}
  - {metadata: {name: a5}, spec: *a}
  - {metadata: {name: a6}, spec: *a}
  - {metadata: {name: b1}, spec: &b {<<: *a, cohortName: b}}
  - {metadata: {name: b2}, spec: *b}
  - {metadata: {name: b3}, spec: *b}
  - {metadata: {name: b4}, spec: *b}
  - {metadata: {name: b5}, spec: *b}
  - {metadata: {name: b6}, spec: *b}
  - {metadata: {name: c1}, spec: &c {<<: *a, cohortName: c}}
  - {metadata: {name: c2}, spec: *c}
  - {metadata: {name: c3}, spec: *c}
  - {metadata: {name: c4}, spec: *c}
  - {metadata: {name: c5}, spec: *c}
  - {metadata: {name: c6}, spec: *c}
  - {metadata: {name: d1}, spec: &d {<<: *a, cohortName: d}}
  - {metadata: {name: d2}, spec: *d}
  - {metadata: {name: d3}, spec: *d}
  - {metadata: {name: d4}, spec: *d}
  - {metadata: {name: d5}, spec: *d}
  - {metadata: {name: d6}, spec: *d}
  - {metadata: {name: e1}, spec: &e {<<: *a, cohortName: e}}
  - {metadata: {name: e2}, spec: *e}
  - {metadata: {name: e3}, spec: *e}
  - {metadata: {name: e4}, spec: *e}
  - {metadata: {name: e5}, spec: *e}
  - {metadata: {name: e6}, spec: *e}
