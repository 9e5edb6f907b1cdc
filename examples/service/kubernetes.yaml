# Build the image with the Dockerfile beside this file, point endpoints at your etcd, and then:
#
#   kubectl create secret generic reminders --from-literal=console-token=$(openssl rand -hex 16) --from-literal=webhook=https://...
#   kubectl apply -f kubernetes.yaml
#   kubectl port-forward deployment/reminders 9090   # the console is at /console/
apiVersion: v1
kind: ConfigMap
metadata: {name: reminders}
data:
  # Name every member, so that a node can use another when one is frozen.
  ROTA_ENDPOINTS: etcd-0.etcd:2379,etcd-1.etcd:2379,etcd-2.etcd:2379
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reminders}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: reminders}
  template:
    metadata:
      labels: {app: reminders}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # The preStop sleep, the node's DrainTimeout of 20 s, and 10 s for its hand-over.
      terminationGracePeriodSeconds: 35
      securityContext: {runAsNonRoot: true}
      containers:
        - name: service
          image: rota-service
          imagePullPolicy: IfNotPresent
          envFrom:
            - configMapRef: {name: reminders}
          env:
            - {name: LISTEN, value: ":8080"}
            - {name: ADMIN_LISTEN, value: ":9090"}
            - name: CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: reminders, key: console-token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /livez, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          # An idle node stops at once, so first let the Service stop sending requests here.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: reminders}
spec:
  selector: {app: reminders}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: reminders}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: reminders}
---
# The monitor runs separately, so that it still alerts when every replica is down.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reminders-monitor}
spec:
  replicas: 1
  selector:
    matchLabels: {app: reminders-monitor}
  template:
    metadata:
      labels: {app: reminders-monitor}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      securityContext: {runAsNonRoot: true}
      containers:
        - name: monitor
          image: rota-service
          imagePullPolicy: IfNotPresent
          command: [/rota, monitor, --namespace=service, --format=slack, "--metrics=:9464"]
          envFrom:
            - configMapRef: {name: reminders}
          env:
            - name: ROTA_WEBHOOK
              valueFrom:
                secretKeyRef: {name: reminders, key: webhook}
          ports:
            - {name: metrics, containerPort: 9464}
