# SecretFlow as an app. First make the environment that stands for its image:
#   hanse image create secretflow/secretflow-lite-anolis8:1.11.0b1 --python 3.10 secretflow-lite==1.11.0b1
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata:
  name: secretflow-image
spec:
  image: {name: secretflow/secretflow-lite-anolis8, tag: 1.11.0b1}
  configTemplates:
    task: |
      {
        "task_id": "{{.TASK_ID}}",
        "allocated_ports": "{{.ALLOCATED_PORTS}}",
        "task_cluster_def": "{{.TASK_CLUSTER_DEFINE}}",
        "task_input_config": "{{.TASK_INPUT_CONFIG}}",
        "task_progress_url": "http://reporter.master.svc/report/progress?task_id={{.TASK_ID}}"
      }
  deployTemplates:
    - name: secretflow
      spec:
        containers:
          - name: secretflow
            command: [sh, -c, python -m secretflow.kuscia.entry ./kuscia/task-config.conf]
            workingDir: /work
            configVolumeMounts:
              - {mountPath: /work/kuscia/task-config.conf, subPath: task}
            ports:
              - {name: spu, protocol: GRPC, scope: Cluster}
              - {name: fed, protocol: GRPC, scope: Cluster}
              - {name: inference, protocol: HTTP, scope: Cluster}
              - {name: global, protocol: GRPC, scope: Domain}
