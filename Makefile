SHELL := bash
.SHELLFLAGS := -euo pipefail -c

GOLANGCI_LINT_VERSION := 2.12.2
ACTIONLINT_VERSION := 1.7.12
TOOLS := $(CURDIR)/bin/tools
export PATH := $(PATH):$(TOOLS)/bin
# A shared cache gives back findings with the paths of other checkouts, which the exclusions then miss.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache

# Pulumi compiles with this flag, and Go's cache would hold everything twice.
export GOFLAGS += -trimpath

SEEDS ?= 30
# These need no build tag, but would take `make test` past 45 minutes on a new machine.
LONG := RollingAgents|GrowingAndShrinking

.PHONY: build demo check test soak lint generate bench npm bin/lab

build: bin/lab
	go build -o bin/ ./provider/cmd/...

bin/lab:
	go build -C lab -o ../bin/lab ./cmd/lab

demo: bin/lab
	bin/lab demo

# All that needs no root and no lab.
check:
	go vet ./...
	go test ./...

test: npm check
ifeq ($(shell id -u),0)
	go test -C lab -p 1 -timeout 75m -skip '$(LONG)|TestInterruptions' ./...
else
	go test -C lab -p 1 -v ./... | grep -vE '^ *(=== |--- PASS)'
endif

# The TypeScript example is type-checked and run by a test.
npm:
	command -v npm >/dev/null || ((EUID)) || { apt-get update; apt-get install --yes npm; }

soak: npm
	go test ./provider/internal/plan -seeds 2000
	# In pieces, since the Pulumi SDK never frees a hook.
	for first in $$(seq 0 500 9500); do go test ./provider/internal/cluster/simulation -run 'Histories$$' -first $$first; done
	go test -C lab -v -timeout 4h ./e2e -run Interruptions -seeds $(SEEDS)
	go test -C lab -v -timeout 2h ./e2e -run '$(LONG)'
	go test -C lab -v -p 1 -timeout 4h -tags soak . ./e2e -run 'MixedCluster|^TestLibvirt|PlaybookAfterUp|KilledRestores|FromEverySource|StateHasLost'
	go test -C lab -v -timeout 2h -tags soak ./e2e -run LaptopStack
	go test -C lab -v -timeout 2h -tags soak ./e2e -run 'Adopting|TakingOver$$'
	go test -C lab -v -timeout 2h -tags soak ./e2e -run SecondYear
	go test -C lab -v -timeout 2h -tags soak ./e2e -run 'K3sDoesByItself|OtherVMIDs|LimitedRuns|HardwareAndAirGap'
	go test -C lab -v -timeout 6h -tags soak ./e2e -run '^Test(Upgrade|Histories)' -skip FromFirstRelease -histories $(SEEDS)
	go test -C lab -v -timeout 4h -tags soak ./packagetest -run 'AnotherModule|^TestTypeScript$$|LinuxArchive|InstallFrom'

lint:
	command -v golangci-lint >/dev/null || $(MAKE) $(TOOLS)/bin/golangci-lint
	command -v shellcheck >/dev/null || $(MAKE) $(TOOLS)/bin/shellcheck
	command -v actionlint >/dev/null || $(MAKE) $(TOOLS)/bin/actionlint
	go vet ./...
	go vet -C lab -tags soak ./...
	golangci-lint run ./...
	cd lab && golangci-lint run ./...
	git ls-files -z '*.sh' .ci/run '*/pulumi-resource-proxk3s' 'lab/guest/layer/usr/local/sbin/*' | xargs -0 shellcheck
	actionlint

generate:
	go generate ./...

bench:
	go run -C lab ./bench $(BENCH)

$(TOOLS)/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(TOOLS)/golangci-lint --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
		mkdir -p $(@D) && ln -sf ../golangci-lint/bin/golangci-lint $@; \
	else \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi

$(TOOLS)/bin/actionlint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(TOOLS)/actionlint --channel conda-forge actionlint=$(ACTIONLINT_VERSION); \
		mkdir -p $(@D) && ln -sf ../actionlint/bin/actionlint $@; \
	else \
		GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@v$(ACTIONLINT_VERSION); \
	fi

$(TOOLS)/bin/shellcheck:
	apt-get update || true
	apt-get install --yes shellcheck
