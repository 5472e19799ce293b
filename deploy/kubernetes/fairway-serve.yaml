# A static pod that balances the API servers from /etc/haproxy/haproxy.cfg. Import the image on the
# node, then copy the release's version of this file to /etc/kubernetes/manifests.
apiVersion: v1
kind: Pod
metadata:
  name: fairway-serve
  namespace: kube-system
  labels:
    app.kubernetes.io/name: fairway
    app.kubernetes.io/component: serve
spec:
  hostNetwork: true
  automountServiceAccountToken: false
  # With no API server, kubelet cannot look the class up, so its number is given too.
  priorityClassName: system-node-critical
  priority: 2000001000
  terminationGracePeriodSeconds: 10
  containers:
    - name: serve
      image: localhost/fairway:VERSION
      imagePullPolicy: Never
      # The port is closed while connections drain, and watches never end by themselves.
      args: [serve, --drain-timeout=2s, -f, /etc/haproxy/haproxy.cfg]
      # There is no probe: one through the frontend would restart the balancer whenever the API is down.
      resources:
        requests: {cpu: 100m, memory: 32Mi}
      securityContext:
        # It starts as root to bind and to own its sockets, and then becomes the user that the file names.
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        seccompProfile: {type: RuntimeDefault}
        capabilities:
          drop: [ALL]
          add: [NET_BIND_SERVICE, SETUID, SETGID, CHOWN, FOWNER, DAC_OVERRIDE, DAC_READ_SEARCH]
      volumeMounts:
        - {name: config, mountPath: /etc/haproxy, readOnly: true}
        - {name: sockets, mountPath: /run/haproxy}
        - {name: cache, mountPath: /var/cache/fairway}
  volumes:
    # The folder and not the file: an editor replaces a file, and a mount of it would keep the old one.
    - name: config
      hostPath: {path: /etc/haproxy, type: Directory}
    - name: sockets
      hostPath: {path: /run/haproxy, type: DirectoryOrCreate}
    # For --discover, whose kubeconfig may lie beside haproxy.cfg.
    - name: cache
      hostPath: {path: /var/cache/fairway, type: DirectoryOrCreate}
