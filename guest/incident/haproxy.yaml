apiVersion: v1
kind: Pod
metadata:
  name: haproxy
  namespace: kube-system
spec:
  hostNetwork: true
  containers:
  - name: haproxy
    image: localhost/haproxy:1
    imagePullPolicy: Never
    # The quota draws the fault out, as a real node's larger memory does, and leaves CPU for the rest.
    resources:
      limits: {cpu: 500m, memory: 3Gi}
      requests: {cpu: 100m, memory: 64Mi}
    volumeMounts:
    - mountPath: /usr/local/etc/haproxy/haproxy.cfg
      name: config
      readOnly: true
  volumes:
  - name: config
    hostPath:
      path: /etc/kubernetes/config/haproxy.cfg
      type: FileOrCreate
