apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-vip, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kube-vip, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kube-vip, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-vip}
subjects: [{kind: ServiceAccount, name: kube-vip, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-vip, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-vip}}
  template:
    metadata: {labels: {app: kube-vip}}
    spec:
      hostNetwork: true
      serviceAccountName: kube-vip
      nodeSelector: {node-role.kubernetes.io/control-plane: "true"}
      containers:
        - name: kube-vip
          image: ghcr.io/kube-vip/kube-vip:v1.2.3
          args: [manager]
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          env:
            - {name: address, value: 10.99.0.50}
            - {name: cp_enable, value: "true"}
            - {name: vip_arp, value: "true"}
            - {name: vip_leaseduration, value: "5"}
            - {name: vip_renewdeadline, value: "4"}
            - {name: vip_retryperiod, value: "1"}
