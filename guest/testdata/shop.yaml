apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
# No controller runs, so nothing else would make it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: shop}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {app: web}}
spec:
  nodeName: localhost
  hostAliases: [{ip: 10.96.0.10, hostnames: [web.shop.svc]}]
  containers: [{name: main, image: "localhost/busybox:1", command: [httpd, -f, -h, /bin]}]
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: shop, labels: {app: db}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/busybox:1", command: [httpd, -f, -h, /bin]}]
---
apiVersion: v1
kind: Pod
metadata: {name: bash, namespace: shop, labels: {app: bash}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/bash:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: nc, namespace: shop, labels: {app: nc}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/nc:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: curl, namespace: shop, labels: {app: curl}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/curl:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: busybox, namespace: shop, labels: {app: busybox}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/busybox:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: pause, namespace: shop, labels: {app: pause}}
spec:
  nodeName: localhost
  containers: [{name: main, image: "localhost/pause:1"}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  clusterIP: 10.96.0.10
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: isolate-db, namespace: shop}
spec:
  podSelector: {matchLabels: {app: db}}
  policyTypes: [Ingress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [list]}, {apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: reader}]
