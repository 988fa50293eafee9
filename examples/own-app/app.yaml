# An app of one's own: the asker learns how many rows the teller's table has, and nothing else.
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata: {name: row-count}
spec:
  image: {name: python, tag: "3"}
  configTemplates:
    app.py: |
      import csv, json, os, socket

      if os.environ["HANSE_ROLE"] == "teller":
          (table,) = json.load(open(os.environ["HANSE_TABLES"]))["inputs"]
          count = sum(1 for row in csv.DictReader(open(table["path"], encoding="utf-8-sig")))
          # The asker's port appears on this side's loopback. A connection waits until the asker listens.
          host, port = "{{{.TASK_CLUSTER_DEFINE.parties[role=asker].services[0].endpoints[0]}}}".split(":")
          with socket.create_connection((host, int(port))) as asker:
              asker.sendall(b"%d\n" % count)
              asker.recv(1)  # until the asker has read it and hangs up
      else:
          with socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_ANSWER"]))) as server:
              print("rows:", int(server.accept()[0].makefile().readline()))
  deployTemplates:
    - name: main
      role: asker,teller
      spec:
        containers:
          - name: main
            command: ["$(HANSE_PYTHON)", app.py]
            workingDir: /work
            configVolumeMounts: [{mountPath: /work/app.py, subPath: app.py}]
            ports: [{name: answer, scope: Cluster}]
            resources: {requests: {cpu: 100m, memory: 64Mi}}
