# A Portal node, with a gateway for the cluster's applications at http://waystone:8566.
# docs/operating/deployment.md says what to change first.
apiVersion: v1
kind: Service
metadata:
  name: waystone
spec:
  selector: { app.kubernetes.io/name: waystone }
  ports:
    - { name: gateway, port: 8566, targetPort: gateway }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: waystone
spec:
  serviceName: waystone
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: waystone }
  template:
    metadata:
      labels: { app.kubernetes.io/name: waystone }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: waystone
          # Push the image that Containerfile builds to your own registry, and name it here.
          image: registry.example/waystone
          args: [portal, run]
          # Any other setting, and those with a password, such as WAYSTONE_PORTAL_HEADERS.
          envFrom:
            - secretRef: { name: waystone, optional: true }
          # The control port, with the status page and metrics, stays on loopback: whoever reaches it controls the node.
          # For Prometheus, set WAYSTONE_PORTAL_RPC to 0.0.0.0:8545, under a NetworkPolicy that admits nobody else.
          env:
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: WAYSTONE_PORTAL_GATEWAY
              value: 0.0.0.0:8566
            - name: WAYSTONE_PORTAL_ALLOW_HOST
              value: waystone,waystone.$(NAMESPACE),waystone.$(NAMESPACE).svc,waystone.$(NAMESPACE).svc.cluster.local
            # The budget is for content. The volume also holds headers and indexes.
            - name: WAYSTONE_PORTAL_STORAGE
              value: 20GB
          ports:
            - { name: gateway, containerPort: 8566 }
            # Peers must reach the port that the node's own packets come from, which a Service would not give.
            - { name: portal, containerPort: 9009, hostPort: 9009, protocol: UDP }
          # An upgrade of the store comes before any port opens, so a start may take an hour.
          startupProbe:
            tcpSocket: { port: gateway }
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: { path: /health, port: gateway }
            timeoutSeconds: 5
          # This passes whenever the node answers. A restart would mend neither a lack of peers nor a dead client.
          livenessProbe:
            exec: { command: [waystone, status] }
            periodSeconds: 60
            timeoutSeconds: 15
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 40Gi }
