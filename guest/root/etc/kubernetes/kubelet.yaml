apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: cgroupfs
clusterDomain: cluster.local
clusterDNS: [10.244.0.1]
resolvConf: ""
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
