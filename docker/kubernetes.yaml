# An agent with its node as a sidecar, in three pods that share one DID. It needs Kubernetes 1.29, a PostgreSQL
# database, the Secret that docs/guides/operating.md#containers makes, and an Ingress that leads the URL below to the Service.
apiVersion: v1
kind: ConfigMap
metadata:
  name: anp-node
data:
  anp-node.yaml: |
    url: https://agent.example.com
    metrics:
      host: 0.0.0.0
      port: 7409
    offers:
      shout:
        pull: true
        allow: ["domain:partner.example"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 3
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7409"
    spec:
      automountServiceAccountToken: false
      # A Service named anp-node would otherwise set variables that the node takes for its settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # It starts before the agent, and stops after it.
        - name: anp-node
          image: registry.example.com/anp-node:0.1.0
          restartPolicy: Always
          args: [start]
          env:
            - name: ANP_NODE_PASSPHRASE
              valueFrom:
                secretKeyRef: { name: anp-node, key: passphrase }
            - name: ANP_NODE_STORE_URL
              valueFrom:
                secretKeyRef: { name: anp-node, key: store-url }
          ports:
            - { name: public, containerPort: 7400 }
            - { name: metrics, containerPort: 7409 }
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 384Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /data }
            - { name: settings, mountPath: /etc/anp-node, readOnly: true }
      containers:
        - name: agent
          image: registry.example.com/your-agent:1
          env:
            - { name: ANP_API_URL, value: "http://127.0.0.1:7401" }
            - name: ANP_TOKEN
              valueFrom:
                secretKeyRef: { name: agent-token, key: token }
      volumes:
        # All that must last is in the database.
        - { name: home, emptyDir: {} }
        - name: settings
          configMap: { name: anp-node }
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  selector: { app: agent }
  ports:
    - { name: public, port: 80, targetPort: 7400 }
