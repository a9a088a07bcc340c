VERSION   ?= 0.3.0
IMAGE     ?= localhost/nodefit:$(VERSION)
PLATFORMS ?= linux/amd64,linux/arm64,linux/arm/v7
DOCKER    ?= docker
SEED      ?= 1
DURATION  ?= 20m

CLI_PLATFORMS    ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PLUGIN_PLATFORMS ?= linux/amd64 linux/arm64 linux/arm
# Where a release is published. Nothing is, unless you say where.
REGISTRY    ?=
CHART_PATH  ?= charts/nodefit
RELEASE_URL ?=
SOURCE_URL  ?=
# Tests leave -trimpath out, so that they can use the packages that are compiled already.
TRIMPATH    ?= -trimpath

SHELL       := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:

CACHE   := $(CURDIR)/.cache
TOOLS   := .cache/bin
CHART   := deployment/helm/nodefit
CRDS    := $(CHART)/files/crds
LDFLAGS := -s -w -X github.com/nodefit/nodefit/internal/version.Version=$(VERSION)
# Pinned, since releases of Helm differ in the white space that they render.
HELM    ?= $$(NODEFIT_PINNED=$(PINNED) CGO_ENABLED=0 go run ./internal/testing/which helm)
PINNED  := true

export PATH := $(CURDIR)/$(TOOLS):$(PATH)

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

# grpcnotrace keeps x/net/trace, and html/template with it, out of the plugin's resident memory.
.PHONY: build
build: ## Build static programs into bin/.
	CGO_ENABLED=0 go build -tags grpcnotrace -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

.PHONY: demo
demo: ## Show nodefit at work on a throw-away real cluster.
	@CGO_ENABLED=0 go build -o $(CACHE)/demo ./test/demo
	@$(CACHE)/demo

.PHONY: recording
recording: ## Run the demo, and make the README's picture from its output.
	picture=$$($(MAKE) -s demo | CGO_ENABLED=0 go run ./test/demo/record); printf '%s\n' "$$picture" >docs/replug.svg

UNIT_PACKAGES = $$(go list ./... | grep -Ev '/test/(compat|e2e|kernel|peers|soak)')

# Both halves run whatever the first one does, and the list of what was left out comes last. The first mostly waits for
# its clusters, so the second's packages are compiled meanwhile. No test target runs go vet, which is part of lint.
.PHONY: test
test: ## Run the unit, API-server and real-kubelet tests, and list those left out.
	@export NODEFIT_SKIP_LOG=$$(mktemp); trap 'rm -f "$$NODEFIT_SKIP_LOG"' EXIT; status=0; \
	CGO_ENABLED=1 nice -n 19 go list -race -p 1 -export -test -deps $(UNIT_PACKAGES) >/dev/null & \
	$(MAKE) --no-print-directory test-e2e || status=$$?; \
	wait; \
	$(MAKE) --no-print-directory test-unit || status=$$?; \
	if [[ -s $$NODEFIT_SKIP_LOG ]]; then printf '\nTests left out:\n'; sort -u "$$NODEFIT_SKIP_LOG" | sed 's/^/  /'; fi; \
	exit $$status

# These tests wait more than they work, so more packages run at once than there are cores, and the slowest start first.
SLOW_PACKAGES = ./controller/cli ./plugin ./test/controller ./test/gitops ./controller/manager/...

.PHONY: test-unit
test-unit: ## Run the unit and API-server tests, with the race detector.
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -vet=off -race -count=1 -timeout 20m -p 6 -parallel 2 $(SLOW_PACKAGES) $(UNIT_PACKAGES)

# Most of these tests have a cluster of their own, and wait more than they work.
.PHONY: test-e2e
test-e2e: ## Run the real-kubelet tests, and a minute of the soak.
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 40m -parallel 4 ./test/e2e ./test/soak

.PHONY: test-kernel
test-kernel: ## Run the tests that need a real kernel, in an emulated guest.
	CGO_ENABLED=0 go test -vet=off -v -count=1 -timeout 1h -parallel 4 ./test/kernel

# CI=true makes a missing prerequisite a failure, so that a pass means that every peer has run.
.PHONY: test-peers
test-peers: ## Run beside the real Prometheus, Kubernetes 1.30, Multus and Flux in PEERS=dir.
	$(if $(PEERS),,$(error set PEERS to a directory with the programs that test/peers/peers_test.go lists))
	CI=true CGO_ENABLED=0 NODEFIT_PEERS='$(abspath $(PEERS))' go test -vet=off -v -count=1 -timeout 1h ./test/peers

.PHONY: compat
compat: ## Fail on a break with the last release's manual, or with what a release has stored.
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 30m ./test/compat

# It needs no timeout, since each of its waits has one.
.PHONY: soak
soak: ## Inject the faults that SEED chooses into a real cluster, for DURATION.
	CGO_ENABLED=0 go test -vet=off -v -count=1 -timeout 0 ./test/soak -seed $(SEED) -duration $(DURATION)

# Each benchmark takes its own samples, so it runs once.
.PHONY: bench
bench: ## Measure latency and memory; PEERS=dir compares with the programs there, and BENCH=regexp picks.
	CGO_ENABLED=0 NODEFIT_PEERS='$(abspath $(PEERS))' go test -vet=off -v -timeout 2h -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -p 1 \
		./test/bench ./plugin/internal/catalog ./controller/internal/rule

.PHONY: lint
lint: $(TOOLS)/actionlint $(TOOLS)/golangci-lint ## Lint the workflows, and all Go code, tests included.
	$(TOOLS)/actionlint
	CGO_ENABLED=0 $(TOOLS)/golangci-lint run ./...

.PHONY: generate generate-proto generate-api generate-crds generate-mocks generate-schema generate-reference
generate: generate-proto generate-api generate-crds generate-mocks generate-schema generate-reference ## Regenerate gRPC code, deep copies, CRDs, mocks, the configs' schemas, docs/reference and the manifest.
	@$(MAKE) --no-print-directory manifest

.PHONY: manifest
manifest: ## Render deployment/nodefit.yaml from the chart.
	manifest=$$(deployment/render.sh "$(HELM)" $(CHART)); printf '%s\n' "$$manifest" >deployment/nodefit.yaml

generate-proto: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc
	cd proto && buf generate

generate-api: $(TOOLS)/controller-gen
	$(TOOLS)/controller-gen object paths=./api/...

generate-crds: $(TOOLS)/controller-gen
	$(TOOLS)/controller-gen crd paths=./api/... output:crd:dir=$(CRDS)
	$(TOOLS)/controller-gen crd:maxDescLen=0 paths=sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1 output:crd:dir=$(CRDS)
	$(TOOLS)/controller-gen crd:maxDescLen=0 paths=github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2 output:crd:dir=$(CRDS)
	rm $(CRDS)/nfd.k8s-sigs.io_nodefeaturegroups.yaml

generate-schema:
	CGO_ENABLED=0 go run ./controller/valuesschema $(CHART)/values.schema.json

generate-reference:
	CGO_ENABLED=0 go run ./controller/reference

generate-mocks: $(TOOLS)/mockgen
	go generate ./mocks/...

# Compares the tree before and after, not with HEAD, so that it works on uncommitted changes.
.PHONY: verify
verify: ## Fail if generated files or go.mod are out of date.
	@sums() { git ls-files -z --cached --others --exclude-standard | xargs -0 sha256sum 2>/dev/null | sort -k 2 || true; }; \
	before=$$(sums); \
	$(MAKE) --no-print-directory generate; \
	diff <(echo "$$before") <(sums) || { echo 'make generate changed the files above: commit them.' >&2; exit 1; }
	go mod tidy -diff

BUILD_FLAGS = $(TRIMPATH) -tags grpcnotrace
RELEASE = env CGO_ENABLED=0 go run ./deployment/release --release='$(VERSION)' --platforms='$(PLATFORMS)' --registry='$(REGISTRY)' \
	--chart-path='$(CHART_PATH)' --source='$(SOURCE_URL)' --build-flags='$(BUILD_FLAGS)' --ldflags='$(LDFLAGS)' --helm="$(HELM)"

# It renders nothing, so an installed Helm will do.
.PHONY: release
release: PINNED := false
release: ## Push the image for PLATFORMS, its SBOM and the chart to REGISTRY.
	@$(RELEASE)

.PHONY: dist
dist: ## Build a release's archives, image, chart, manifests and checksums into dist/.
	@VERSION='$(VERSION)' BUILD_FLAGS='$(BUILD_FLAGS)' LDFLAGS='$(LDFLAGS)' HELM="$(HELM)" RELEASE_URL='$(RELEASE_URL)' SOURCE_URL='$(SOURCE_URL)' \
	CLI_PLATFORMS='$(CLI_PLATFORMS)' PLUGIN_PLATFORMS='$(PLUGIN_PLATFORMS)' deployment/dist.sh $(RELEASE)

.PHONY: image
image: ## Build IMAGE for PLATFORMS with Docker; IMAGE_FLAGS=--push publishes it.
	$(DOCKER) buildx build --platform $(PLATFORMS) --build-arg VERSION=$(VERSION) --tag $(IMAGE) $(IMAGE_FLAGS) .

# Each tool has a module file of its own, so that none moves another's dependencies, or ours.
$(TOOLS)/%: tools/%.mod tools/%.sum
	CGO_ENABLED=0 go build -modfile=$< -o $@ tool
	@touch $@
