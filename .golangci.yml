version: "2"
run:
  build-tags: [soak]
linters:
  default: standard
  enable: [bodyclose, errorlint, lll, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Pulumi's generator writes this comment.
      - {path: sdk/go/, text: package-comments}
formatters:
  enable: [gofmt]
