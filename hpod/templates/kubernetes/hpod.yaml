# A broker and GPU workers, from the image that docker/Dockerfile builds. The workers start once the secret
# hpod-worker-invite exists; hpod's workers/README.md has the commands.
apiVersion: v1
kind: Service
metadata:
  name: hpod-broker
spec:
  selector: {app: hpod-broker}
  ports:
    - {name: broker, port: 27600}
---
# A StatefulSet keeps the host name, by which the broker knows its own folder.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hpod-broker
spec:
  serviceName: hpod-broker
  replicas: 1
  selector:
    matchLabels: {app: hpod-broker}
  template:
    metadata:
      labels: {app: hpod-broker}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: broker
          image: hpod:local
          args: [broker, start, --foreground, --host, 0.0.0.0, --advertise, hpod-broker, --port, "27600"]
          ports:
            - {name: broker, containerPort: 27600}
          readinessProbe:
            tcpSocket: {port: broker}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: data, mountPath: /var/lib/hpod}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hpod-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: hpod-worker}
  template:
    metadata:
      labels: {app: hpod-worker}
    spec:
      automountServiceAccountToken: false
      # Time for running trials to save before they are handed back. Keep --notice the same.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
      containers:
        - name: worker
          image: hpod:local
          args: [worker, --notice, 120s]
          env:
            - {name: HPOD_BROKER, value: /run/hpod/invite}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: invite, mountPath: /run/hpod, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: invite
          secret: {secretName: hpod-worker-invite, defaultMode: 288} # 0440
        # PyTorch's data loaders need more than the default 64 MB.
        - name: shared-memory
          emptyDir: {medium: Memory}
