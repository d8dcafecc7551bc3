config:
    k3s:cluster:
        addons:
            app:
                chart: app
                generate:
                    - admin
                namespace: apps
                repo: http://10.99.0.1:8080/charts
                secrets:
                    database:
                        secure: v1:m9JGrPTYLBvXKK20:KcBSXkVfVSsoTyV7BTBw/xf+8eZpqVoRKg==
                values:
                    admin: ${admin}
                    database: ${database}
                version: 1.0.0
            metallb:
                repo: http://10.99.0.1:8080/charts
            notes:
                after:
                    - app
                manifest: '{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {value: one}}'
            proxmox-csi:
                repo: http://10.99.0.1:8080/charts
        cloud:
            apiToken:
                secure: v1:rmB5HwBKl6Y+e/ag:OhxGxMMb5CkHso/lbbnB/fVl2ycpTNFXIzE9mc7RdQClVxMWUC8Eb1n8QUkkw6kgLG+VKhBkoYqpxYFndDx0kRUnbP33j7hMOA==
            csi: true
        loadBalancer:
            addresses:
                - 10.99.0.100-10.99.0.110
        mirror: http://10.99.0.1:8080/k3s
        name: features
        pools:
            edge:
                machines:
                    nuc:
                        address: 10.99.0.81
                        hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDcx8nTH+dT+mWKy/kf7Jc++sA4QwN4srXorjnf8oM0N root@nuc
                        privateKey:
                            secure: v1:WwAdTMagoH3BANhg:EcTrgB7NzUydZnjil2U7j9C9AqastZzjeqQXOpl2FDy/PPabduHFMKOtael6iHS9X2mWtLJ+gYS+DehDOR4HsqEnrtc//uhlWoUG9mBkKx4svrNytP27qgJMO7qDixeDdLuDqMbyVVE82tyimuY/sbFli2lJKa25goSI6gJJ7HEKf5I0WXHJZ6r9YNS7UaOB/mTYJ6lPgtiZs4T7reLF5VXttAqpZF+DcxBCcHPo/JmHarDYFp8i/QWreUMzZElHJJNIRTmpzQ6nkGIctDlm3UVxHgULcLB5S0PchFTrUQuLD8VjTYmFID5e0wJL2OdGJrJqb+WHCpraPia2Y7RsS8EDMXFWJcbRtZFIGvvZgJ9oug4W2Ldoqj8DxnXCfDUr04NtuHpYWfvLFx0g1ZVorF85Tab7VXOUr3dcq97p+90QH07GlofQXQ/+PlBuB6IlvtNGx5SNlhjTcQyJ98KoIwPecUAZCJGHWrJz/v72HFVkTYUBnzVNIXlHfMWmiwUlu6dA1SXx6YC+Aas2QgKaD+0W
                        user: admin
                    pi:
                        address: 10.99.0.82
                        password:
                            secure: v1:hrddQ1a0CKU8RHtF:sslXIC856YyfVEQbdMhje2d6xAeFf/l1ow==
                        port: 2222
                        user: pi
                role: agent
            server:
                count: 1
                firstAddress: 10.99.0.51
                firstVmId: 151
                role: server
            worker:
                count: 1
                disks:
                    data:
                        mount: /var/lib/longhorn
                        size: 1GiB
                files:
                    /etc/greeting:
                        content: hello
                firstAddress: 10.99.0.61
                firstVmId: 161
                packages:
                    - lab-hello
                pci:
                    - gpu
                rebuild: 2
                restart: 1
                role: agent
                setup: echo once >>/etc/ran
                sysctls:
                    net.ipv4.tcp_keepalive_time: 777
        registries:
            10.99.0.1:5000:
                password:
                    secure: v1:PA2AHtIM+PrlHWqf:n1kwPtOmxEIduIaZAxX0bprSNYXNJQplxpBg
                username: puller
            images.lab.test:
                mirrors:
                    - https://10.99.0.1:5000
        version: v1.34.3+k3s1
    k3s:machines:
        plain:
            address: 10.99.0.72
            image:
                checksumUrl: http://10.99.0.1:8080/ubuntu/releases/noble/release/SHA256SUMS
                url: http://10.99.0.1:8080/ubuntu/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
            vmId: 172
        web:
            address: 10.99.0.71
            commands:
                - echo hello >/srv/data/greeting
            disks:
                data:
                    mount: /srv/data
                    size: 1GiB
            tags:
                - front-end
            vmId: 171
    k3s:networks:
        lan:
            bridge: vmbr0
            cidr: 10.99.0.0/24
            dns:
                - 10.99.0.1
            gateway: 10.99.0.1
    k3s:proxmox:
        datastore: local-lvm
        endpoints:
            - https://10.99.0.11:8006
        hosts:
            - pve1
        insecure: true
    k3s:templates:
        ubuntu:
            buildAddress: 10.99.0.49
            mirror: http://10.99.0.1:8080/ubuntu
            release: "24.04"
            vmId: 9000
encryptionsalt: v1:i0lLzOPy2bk=:v1:4gGyowxRHaKHztDj:VdVF3T9MOC+UjZC3TmTqsNmxKWYTDw==
