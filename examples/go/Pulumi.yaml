name: example
description: A template and a cluster, from the Go components
runtime: go
