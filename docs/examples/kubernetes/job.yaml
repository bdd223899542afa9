# A task with a deadline. A failure is tried again, but a timeout is not.
# `localhost/hello` is the image of docs/examples/Dockerfile.
apiVersion: batch/v1
kind: Job
metadata:
  name: checksum
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: { operator: In, values: [124] }
  template:
    spec:
      restartPolicy: Never
      # --grace and a second to spare.
      terminationGracePeriodSeconds: 10
      containers:
        - name: task
          image: localhost/hello
          imagePullPolicy: IfNotPresent
          # Kubernetes copies /dev/termination-log into the Pod's status, so the report outlasts the container.
          command: [boundary, run, --timeout, 10m, --grace, 9s, --report, /dev/termination-log, --]
          args: [busybox, sha256sum, /www/index.html]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
