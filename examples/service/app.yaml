# A web server that answers every GET with its domain and its service's config.
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata: {name: model}
spec:
  image: {name: python, tag: "3"}
  configTemplates:
    server.py: |
      import os
      from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

      class Handler(BaseHTTPRequestHandler):
          def do_GET(self):
              body = f"{os.environ['HANSE_DOMAIN']} serves {os.environ['INPUT_CONFIG']}\n".encode()
              self.send_response(200)
              self.send_header("Content-Length", str(len(body)))
              self.end_headers()
              self.wfile.write(body)

      ThreadingHTTPServer(("127.0.0.1", int(os.environ["HANSE_PORT_API"])), Handler).serve_forever()
  deployTemplates:
    - name: main
      spec:
        containers:
          - name: main
            command: ["$(HANSE_PYTHON)", server.py]
            workingDir: /work
            configVolumeMounts: [{mountPath: /work/server.py, subPath: server.py}]
            ports: [{name: api, protocol: HTTP, scope: Cluster}]
            resources: {requests: {cpu: 100m, memory: 64Mi}}
