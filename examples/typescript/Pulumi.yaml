name: example
description: A template and a cluster, in TypeScript
runtime: nodejs
