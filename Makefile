# Each tool is pinned in tools/*/go.mod, and built into bin/ when a target needs it.
PLUGINS := bin/protoc-gen-go bin/protoc-gen-go-grpc bin/protoc-gen-go-vtproto

.PHONY: build run test test-servers generate lint check-generated check-breaking check-tidy baseline redis

build:
	go build -o bin/leat ./cmd/leat

run: build redis bin/grpcurl
	@scripts/first-steps
	@exec bin/leat serve

# The packages of test/ mostly wait for Redis's clock, so several run at once.
test: redis
	go test ./...
	go test -C test -p 4 ./...

# make test has run the same suites on the Redis that is on PATH.
test-servers:
	scripts/other-servers
	for server in redis8/bin/redis-server valkey/bin/valkey-server; do \
		export LEAT_TEST_REDIS="$(CURDIR)/.cache/$$server" && \
		go test ./internal/redis/... ./internal/store/... ./internal/broker/broadcast && \
		go test -C test ./behaviour || exit; \
	done

.PHONY: test-race
test-race: redis
	CGO_ENABLED=1 go test -race ./client ./server ./internal/base/... ./internal/broker/... ./internal/service/...

# make test has run the same suite on a single Redis.
.PHONY: test-behaviour
test-behaviour: redis
	LEAT_TEST_TOPOLOGY=cluster go test -C test ./behaviour
	LEAT_TEST_TOPOLOGY=sentinel go test -C test ./behaviour

# The long suites of docs/testing.md. ARGS holds the suite's own flags.
.PHONY: faults limits soak
faults limits soak: redis
	go test -C test -tags long -count 1 -parallel 16 -timeout 0 -v ./$@ $(ARGS)

.PHONY: browser proxy check-deploy check-manifests
browser: redis
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null || scripts/install-package chromium
	go test -C test -tags long -count 1 ./browser

proxy: redis
	@PATH="$$PATH:/usr/sbin" command -v haproxy >/dev/null || scripts/install-package haproxy
	PATH="$$PATH:/usr/sbin" go test -C test -tags long -count 1 -v ./proxy

check-deploy:
	scripts/check-deploy

check-manifests:
	go test -C tools/manifests -count 1 .

# docs/benchmarks.md has the method. ARGS holds the harness's own flags.
.PHONY: bench bench-slow bench-docs test-bench
bench: redis
	go run -C bench . -save $(ARGS)

bench-slow: redis
	go run -C bench . -save -slow $(ARGS)

bench-docs:
	go run -C bench . -docs

test-bench: redis
	go test -C bench -tags long ./...

.PHONY: test-topology cluster
test-topology: redis
	go test -C test -tags long -count 1 -parallel 4 -run 'UnderLoad|MakeCluster' ./topology $(ARGS)

cluster: build redis
	go build -o bin/trycluster ./tools/trycluster
	@exec bin/trycluster

# Archives for Linux and macOS, in dist/. TARGETS="linux/arm64" builds only those.
.PHONY: dist test-examples test-install
dist:
	scripts/dist

# The Python and Node examples, each consuming what the other published.
test-examples: redis
	scripts/prepare-examples
	go test -tags long -count 1 ./examples

# The program from this platform's archive, and from go install, outside the checkout.
test-install: redis
	go test -C test -tags long -count 1 -timeout 20m ./install

generate: bin/buf $(PLUGINS)
	bin/buf format --write
	bin/buf generate
	go generate ./internal/store

lint: bin/golangci-lint bin/buf
	scripts/each-module go vet -tags long ./...
	scripts/each-module "$(CURDIR)/bin/golangci-lint" run
	bin/buf lint
	bin/buf format --diff --exit-code
	scripts/check-lua
	examples/check

check-generated: bin/buf $(PLUGINS)
	scripts/check-generated

check-breaking: bin/buf
	bin/buf breaking --against proto/baseline.binpb

# Makes the API as it stands the one that later changes must not break.
baseline: bin/buf
	bin/buf build --exclude-source-info --output proto/baseline.binpb

check-tidy:
	scripts/each-module go mod tidy -diff

redis:
	@scripts/need-redis

bin/buf: tools/buf/go.mod
	go build -C tools/buf -o "$(CURDIR)/$@" github.com/bufbuild/buf/cmd/buf

bin/protoc-gen-go: tools/buf/go.mod
	go build -C tools/buf -o "$(CURDIR)/$@" google.golang.org/protobuf/cmd/protoc-gen-go

bin/protoc-gen-go-grpc: tools/buf/go.mod
	go build -C tools/buf -o "$(CURDIR)/$@" google.golang.org/grpc/cmd/protoc-gen-go-grpc

bin/protoc-gen-go-vtproto: tools/buf/go.mod
	go build -C tools/buf -o "$(CURDIR)/$@" github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto

bin/grpcurl: tools/grpcurl/go.mod
	go build -C tools/grpcurl -o "$(CURDIR)/$@" github.com/fullstorydev/grpcurl/cmd/grpcurl

bin/golangci-lint: tools/lint/go.mod
	go build -C tools/lint -o "$(CURDIR)/$@" github.com/golangci/golangci-lint/v2/cmd/golangci-lint
