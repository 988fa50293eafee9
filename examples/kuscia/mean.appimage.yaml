# The mean of a column over several domains' tables. Each member reveals only its count and its sum.
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata:
  name: mean
spec:
  image:
    name: python
    tag: "3"
  configTemplates:
    task.json: |
      {
        "column": "{{{.TASK_INPUT_CONFIG.column}}}",
        "collector": "{{{.TASK_CLUSTER_DEFINE.parties[role=collector].services[portName=totals].endpoints[0]}}}"
      }
    collector.py: |
      import json, socket

      parties = json.loads("{{.TASK_CLUSTER_DEFINE}}")["parties"]
      server = socket.create_server(("127.0.0.1", {{.KUSCIA_PORT_TOTALS_NUMBER}}))
      members = [server.accept()[0].makefile("rw") for party in parties if party["role"] == "member"]
      counts, sums = zip(*(json.loads(member.readline()) for member in members))
      for member in members:
          print(sum(sums) / sum(counts), file=member, flush=True)
    member.py: |
      import csv, json, os, socket, time

      task = json.load(open("task.json"))
      tables = json.load(open(os.environ["HANSE_TABLES"]))
      mine = next(table["path"] for table in tables["inputs"] if table["path"])
      values = [float(row[task["column"]]) for row in csv.DictReader(open(mine, encoding="utf-8-sig"))]

      host, port = task["collector"].rsplit(":", 1)
      mean = ""
      while not mean:
          try:
              collector = socket.create_connection((host, int(port))).makefile("rw")
              print(json.dumps([len(values), sum(values)]), file=collector, flush=True)
              mean = collector.readline()
          except ConnectionError:  # the collector does not listen yet
              time.sleep(0.1)
      with open(tables["outputs"][0]["path"], "w") as output:
          output.write(f"mean\n{mean}")
  deployTemplates:
    - name: collector
      role: collector
      networkPolicy:
        ingresses:
          - from: {roles: [member]}
            ports: [{port: totals}]
      spec:
        containers:
          - name: collector
            command: ["$(HANSE_PYTHON)", collector.py]
            workingDir: /work
            configVolumeMounts:
              - {mountPath: /work/collector.py, subPath: collector.py}
            ports:
              - {name: totals, scope: Cluster}
            resources:
              requests: {cpu: 100m, memory: 64Mi}
    - name: member
      role: member
      spec:
        containers:
          - name: member
            command: ["$(HANSE_PYTHON)", member.py]
            workingDir: /work
            configVolumeMounts:
              - {mountPath: /work/member.py, subPath: member.py}
              - {mountPath: /work/task.json, subPath: task.json}
            resources:
              requests: {cpu: 100m, memory: 64Mi}
