# A web server that keeps serving for 5 s after its deletion begins, while load balancers drop it.
# `localhost/hello` is the image of docs/examples/Dockerfile.
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  # --stop-delay, --grace and a second to spare.
  terminationGracePeriodSeconds: 30
  containers:
    - name: server
      image: localhost/hello
      imagePullPolicy: IfNotPresent
      command: [boundary, run, --stop-delay, 5s, --grace, 24s, --]
      args: [busybox, httpd, -f, -p, "8080", -h, /www]
      readinessProbe:
        httpGet: { port: 8080 }
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
