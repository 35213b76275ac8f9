# Each target fetches what it needs, into ~/.cache/holdfast. See docs/contributing.md.
rocksdb := tools/scripts/with-rocksdb
servers := tools/scripts/with-servers
tmpfs := tools/scripts/with-tmpfs
# "make lint" has vet covered. The tests' many small files are kept in memory, which halves their time.
go_test := $(rocksdb) $(servers) $(tmpfs) go test -vet=off -timeout 30m
# These run once more, on the disk: the file layer, and a job that is killed.
on_disk := ./backends/local ./conformance ./integrity ./internal/groupsync ./tools/visits
# The linter's cache holds the paths of one checkout. Shared with another, it would report
# what the exclusions and nolint comments there no longer show. So does cgo's output, which
# -trimpath lets checkouts share in Go's cache: a compiler flag that names this one keeps it apart.
own_cgo_output := $(foreach package,stateengine/rocksdb fuzz/leaks,-gcflags=./$(package)=-D=$(shell pwd | cksum | cut -d' ' -f1))
golangci := bash -c 'GOFLAGS="$$(go env GOFLAGS) $(own_cgo_output)" exec "$$@"' - \
	env GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache GOGC=400 \
	"$$($(CURDIR)/tools/scripts/fetch golangci-lint)/bin/golangci-lint"

.PHONY: build demo quick test race lint lint-deep check-pebble fuzz safeguards soak bench bench-backlog bench-build dist check-install check-platforms clean

build:
	$(rocksdb) go build -o bin/ ./tools/holdfast ./tools/wordcount ./tools/visits ./tools/velocity ./tools/bench

demo: build
	tools/scripts/demo bin

# The packages whose tests link no cloud SDK and need no server.
core := ./vfs/... ./integrity ./zipcheck ./conformance ./stateengine/... ./fuzz/... \
	$(addprefix ./backends/,local mem internal/objstore) \
	$(addprefix ./internal/,groupsync imports limit manifest parity spool suggest)

quick:
	$(tmpfs) $(rocksdb) go test -vet=off -short $(core)

test:
ifeq ($(HOLDFAST_REFERENCE),off)
	@echo "HOLDFAST_REFERENCE=off: the tests over Spark's corpus are left out."
endif
ifeq ($(CI),true)
	$(go_test) -count=1 ./...
else
	@echo "The short tier leaves out real Spark, and thins the long loops. For the full tier: make test CI=true"
	$(go_test) -short ./...
endif
	$(rocksdb) go test -vet=off -count=1 $(if $(filter true,$(CI)),,-short) $(on_disk)

# The packages that run goroutines of their own, and link no cloud SDK. PACKAGES=./... takes them all.
concurrent := ./vfs/... ./integrity ./conformance ./backends/local ./backends/hdfs ./backends/internal/... \
	./internal/groupsync ./internal/parity ./fuzz/simulation ./fuzz/leaks \
	$(addprefix ./stateengine/,. admin checkpoint fencedlog rocksdb typed stream/...) \
	$(addprefix ./stateengine/internal/,format/codec engine/... local/... storage/...)
# These try each crash, history or batch in turn. Being slow, they are left to a run that names its PACKAGES.
sweeps := AgainstModel$$|AtEveryCall|SurvivesACrashAtEveryStep|InEveryOrderWithEveryCrash|RolesAgree|RoundTrips

# By default every process that a test starts would sleep for a second as it exits.
race:
	GORACE=atexit_sleep_ms=0 $(go_test) -race -short $(or $(PACKAGES),-skip '$(sweeps)' $(concurrent))

lint:
	GOGC=400 $(rocksdb) go vet ./...
	$(rocksdb) $(golangci) run ./...

lint-deep:
	$(rocksdb) $(golangci) run --config .golangci.deep.yml ./...

fuzz:
	$(tmpfs) tools/scripts/fuzz $(or $(DURATION),10s)

safeguards:
	$(tmpfs) $(rocksdb) go run ./fuzz/safeguards

soak:
	tools/scripts/soak $(or $(DURATION),1h)

# Pebble's side of the benchmark is a module of its own.
pebble := tools/bench/pebble

check-pebble:
	go -C $(pebble) mod tidy -diff
	go -C $(pebble) vet
	cd $(pebble) && $(golangci) run && $(golangci) run --config ../../../.golangci.deep.yml
	go -C $(pebble) test -vet=off

bench: bench-build $(if $(PARTS),,bench-backlog)
	tools/scripts/compare-with-spark $(or $(RESULTS),bin/bench.jsonl) \
		$(or $(PARTS),state default large sparse sustained velocity cold stores trips requests files)

bench-backlog:
	$(rocksdb) go test ./tools/velocity -run '^$$' -bench Backlog -benchtime 1x -count 3

bench-build: build bin/spark/SparkStateBench.class bin/flink/FlinkVelocityBench.class
	go -C $(pebble) build -o ../../../bin/bench-pebble
	$(rocksdb) go build -o bin/bench-files ./tools/bench/files

bin/spark/SparkStateBench.class: tools/spark/SparkStateBench.java
	spark=$$(tools/scripts/fetch spark) && "$$spark/bin/javac" -proc:none -nowarn \
		-cp "$$spark/lib/python3.11/site-packages/pyspark/jars/*" -d $(@D) $<

bin/flink/FlinkVelocityBench.class: tools/flink/FlinkVelocityBench.java
	spark=$$(tools/scripts/fetch spark) && flink=$$(tools/scripts/fetch flink) && \
		"$$spark/bin/javac" -proc:none -nowarn -cp "$$flink/pyflink/lib/*" -d $(@D) $<

dist:
	go run ./tools/dist $(or $(DIST),dist) $(PLATFORMS)

check-install:
	tools/scripts/check-install

check-platforms:
	go run ./tools/dist/typecheck linux-arm64 darwin-arm64 windows-amd64

clean:
	rm -rf bin dist
