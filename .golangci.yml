version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - funlen
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    funlen:
      lines: 70
      statements: -1
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [funlen]
      # Examples end with log.Fatal, as those of the standard library do.
      - path: example.*_test\.go
        linters: [gocritic]
        text: exitAfterDefer
      # A command that cannot fail still has the signature of all commands.
      - path: actors/internal/lifecycle/
        linters: [unparam]
        text: decide - result 0 \(error\) is always nil
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/troupe/troupe]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  build-tags: [slow, realclients, llamacpp, seaweedfs]
  allow-parallel-runners: true
