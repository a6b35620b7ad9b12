# Build deploy/Dockerfile, push it, and put its name under `image` below. Then:
#   kubectl create secret generic ratewell --from-literal=store=redis://YOUR_REDIS \
#     --from-literal=admin-token=... --from-literal=app-token=... --from-literal=read-token=...
#   kubectl apply -f deploy/kubernetes.yaml
# Changes to the rules and to the tokens reach the running pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ratewell
data:
  rules.yaml: |
    rules:
      - {name: address, limit: 600/min}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ratewell
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: ratewell}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ratewell}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ratewell}
      containers:
        - name: ratewell
          image: ratewell:0.2.0
          env:
            - name: RATEWELL_STORE
              valueFrom:
                secretKeyRef: {name: ratewell, key: store}
            - {name: RATEWELL_RULES, value: /etc/ratewell/rules/rules.yaml}
            - {name: RATEWELL_GATEWAY_LISTEN, value: "0.0.0.0:8081"}
            - {name: RATEWELL_TOKEN_FILE, value: /etc/ratewell/secrets/admin-token}
            - {name: RATEWELL_APP_TOKEN_FILE, value: /etc/ratewell/secrets/app-token}
            - {name: RATEWELL_READ_TOKEN_FILE, value: /etc/ratewell/secrets/read-token}
            - {name: RATEWELL_LOG_FORMAT, value: json}
          ports:
            - {name: api, containerPort: 8080}
            - {name: gateway, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            initialDelaySeconds: 5
          lifecycle:
            # Gateways go on calling a pod for a moment after it is told to stop.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, since a file that is mounted by subPath is never updated.
          volumeMounts:
            - {name: rules, mountPath: /etc/ratewell/rules, readOnly: true}
            - {name: secrets, mountPath: /etc/ratewell/secrets, readOnly: true}
            - {name: spool, mountPath: /tmp}
      volumes:
        - {name: rules, configMap: {name: ratewell}}
        - {name: secrets, secret: {secretName: ratewell}}
        # It outlasts a crash of the container, but not the pod. So do not roll out while Redis is down.
        - {name: spool, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: ratewell
spec:
  selector: {app.kubernetes.io/name: ratewell}
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: gateway, port: 8081, targetPort: gateway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ratewell
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ratewell}
---
# The gateway port takes no token, so only your gateways may reach it. Give their pods this label.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ratewell
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ratewell}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
    - ports: [{port: gateway}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {ratewell-gateway: "true"}
