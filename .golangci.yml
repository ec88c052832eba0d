version: "2"

run:
  build-tags: [long]
  relative-path-mode: gitroot
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/leatmq/leat]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gosec
    - intrange
    - lll
    - makezero
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [common-false-positives, std-error-handling]
    rules:
      # Tests use loose file modes, made-up secrets and plain HTTP calls on purpose.
      - path: _test\.go$|^test/|^internal/testutil/
        linters: [gosec, noctx, unparam]
      # The benchmarks start the programs that they built, and write where they are told.
      - path: ^bench/
        text: G204|G703
        linters: [gosec]

  settings:
    gosec:
      # G115 flags every narrowing conversion, also of values that a limit has
      # bounded, and G404 flags jitter.
      excludes: [G115, G404]
    nolintlint:
      require-explanation: true
      require-specific: true

    lll:
      line-length: 120
      tab-width: 4

    # Imports point down the layers of docs/architecture.md. Each rule lists the
    # parts of this module that one layer may import.
    depguard:
      rules:
        cli:
          list-mode: lax
          files: ["${config-path}/internal/cli/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/cli
            - github.com/leatmq/leat/server
            - github.com/leatmq/leat/client
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        client:
          list-mode: lax
          files: ["${config-path}/client/**", "!$test"]
          allow:
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        server:
          list-mode: lax
          files: ["${config-path}/server/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/transport
            - github.com/leatmq/leat/internal/service
            - github.com/leatmq/leat/internal/broker
            - github.com/leatmq/leat/internal/store
            - github.com/leatmq/leat/internal/redis
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        transport:
          list-mode: lax
          files: ["${config-path}/internal/transport/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/service
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        service:
          list-mode: lax
          files: ["${config-path}/internal/service/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/service
            - github.com/leatmq/leat/internal/broker
            - github.com/leatmq/leat/internal/store
            - github.com/leatmq/leat/internal/redis
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        broker:
          list-mode: lax
          files: ["${config-path}/internal/broker/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/broker
            - github.com/leatmq/leat/internal/store
            - github.com/leatmq/leat/internal/redis
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        store:
          list-mode: lax
          files: ["${config-path}/internal/store/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/store
            - github.com/leatmq/leat/internal/redis
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        redis:
          list-mode: lax
          files: ["${config-path}/internal/redis/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/redis
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        base:
          list-mode: lax
          files: ["${config-path}/internal/base/**", "!$test"]
          allow:
            - github.com/leatmq/leat/internal/base
            - github.com/leatmq/leat/gen
          deny:
            - pkg: github.com/leatmq/leat/
        wire-protocols:
          list-mode: lax
          files: ["${config-path}/internal/{service,broker,store,redis,base}/**", "!$test"]
          allow:
            - google.golang.org/grpc/codes
          deny:
            - pkg: google.golang.org/grpc
              desc: only transports speak a wire protocol
            - pkg: connectrpc.com
              desc: only transports speak a wire protocol
        redis-client:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{redis,testutil}/**", "!$test"]
          deny:
            - pkg: github.com/redis/go-redis
              desc: only internal/redis speaks to Redis
