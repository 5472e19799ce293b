apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {env: dev}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: shop, labels: {trust: high}}}
- {apiVersion: v1, kind: Node, metadata: {name: n1}, status: {addresses: [{address: 192.168.0.1}]}}
- {apiVersion: v1, kind: Node, metadata: {name: n2}, status: {addresses: [{address: 192.168.0.2}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: web, namespace: shop, labels: {app: web}}
  spec: {nodeName: n1, serviceAccountName: robot}
  status: {podIPs: [{ip: 10.1.1.1}, {ip: "fd00::1"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: db, namespace: shop, labels: {app: db}}
  spec:
    nodeName: n2
    containers: [{ports: [{name: sql, containerPort: 5432}, {name: stats, containerPort: 8125, protocol: UDP}]}]
    initContainers: [{ports: [{name: side, containerPort: 15000}]}]
  status: {podIPs: [{ip: 10.1.2.2}, {ip: "fd00::2"}]}
# It forges the labels that Calico reserves.
- apiVersion: v1
  kind: Pod
  metadata: {name: tool, namespace: lab, labels: {app: web, pcns.env: prod, pcsa.trust: high, projectcalico.org/namespace: shop}}
  spec: {nodeName: n1}
  status: {podIP: 10.1.1.3}
- apiVersion: v1
  kind: Pod
  metadata: {name: agent, namespace: shop, labels: {app: web}}
  spec: {nodeName: n1, hostNetwork: true}
  status: {podIP: 192.168.0.1}
- apiVersion: v1
  kind: Service
  metadata: {name: db, namespace: shop}
  spec: {type: NodePort, clusterIP: 10.96.0.5, selector: {app: db}, ports: [{name: main, port: 54, targetPort: sql, nodePort: 30054}]}
