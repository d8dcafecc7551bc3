apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-vip, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kube-vip}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kube-vip}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-vip}
subjects:
  - {kind: ServiceAccount, name: kube-vip, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-vip, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kube-vip}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kube-vip}
    spec:
      serviceAccountName: kube-vip
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: "true"}
      tolerations:
        - {operator: Exists}
      containers:
        - name: kube-vip
          image: $IMAGE
          args: [manager]
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          env:
            - {name: address, value: "$ADDRESS"}
            - {name: port, value: "6443"}
            - {name: vip_subnet, value: "32"}
            - {name: vip_interface, value: "$INTERFACE"}
            - {name: vip_arp, value: "true"}
            - {name: vip_leaderelection, value: "true"}
            - {name: cp_enable, value: "true"}
            - {name: cp_namespace, value: kube-system}
            # Each pod asks its own server for the lease, so that a server whose API is down gives up the address.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
            - name: vip_nodename
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
