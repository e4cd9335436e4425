# Three voters. docs/how-to/deploy.md names the image and the secret that they need.
apiVersion: v1
kind: ConfigMap
metadata:
  name: troupe
data:
  troupe.json: |
    {"model": "openai/gpt-5"}
---
# For clients. Any node serves any request.
apiVersion: v1
kind: Service
metadata:
  name: troupe
spec:
  selector: {app.kubernetes.io/name: troupe}
  ports:
    - {name: http, port: 4096, targetPort: http}
---
# For the nodes, which must find each other before any of them can be ready.
apiVersion: v1
kind: Service
metadata:
  name: troupe-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: troupe}
  ports:
    - {name: requests, port: 7100}
    - {name: replication, port: 7101}
    - {name: workers, port: 7102}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: troupe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: troupe}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: troupe
spec:
  # Pods after the third join as workers. Never go below three.
  replicas: 3
  serviceName: troupe-nodes
  # A new cluster needs all three voters at once.
  podManagementPolicy: Parallel
  # In an upgrade, a replica gets this long to catch up before the next one stops.
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: troupe}
  template:
    metadata:
      labels: {app.kubernetes.io/name: troupe}
    spec:
      # It must outlast lifecycle.drain by 10 s.
      terminationGracePeriodSeconds: 60
      # Models run commands in this pod.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        # This profile refuses namespaces, so the sandbox uses Landlock, which the node's
        # kernel must have. Without it the host does not start.
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: troupe}
      containers:
        - name: troupe
          image: troupe:v0.1.0
          # Set no command. The image's own reaps orphans, and restarts a host that has crashed.
          args:
            - serve
            - --hostname=0.0.0.0
            - --config=/etc/troupe/troupe.json
            - --cluster-addr=$(POD).troupe-nodes:7100
            - --peers=troupe-0.troupe-nodes:7100,troupe-1.troupe-nodes:7100,troupe-2.troupe-nodes:7100
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: troupe}
          ports:
            - {name: http, containerPort: 4096}
            - {name: requests, containerPort: 7100}
            - {name: replication, containerPort: 7101}
            - {name: workers, containerPort: 7102}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # A restart of the container ends the keeper too, and leaves running tools in doubt.
          # So only a minute's silence causes one.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # Tools count too. Size this for your projects' builds.
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/troupe, readOnly: true}
      volumes:
        - name: config
          configMap: {name: troupe}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
