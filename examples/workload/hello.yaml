apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      containers:
        - name: web
          image: docker.io/library/busybox:1.37
          command: [sh, -c, "hostname >/tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
