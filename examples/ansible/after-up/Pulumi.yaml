name: example
description: A machine, and a playbook that follows it
runtime: go
