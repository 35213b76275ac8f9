package report

import (
	"fmt"
	"math"
)

// S3 Standard's list prices in us-east-1, in dollars for one request. A delete is free.
const (
	putOrListPrice = 0.005 / 1000
	getOrHeadPrice = 0.0004 / 1000

	batchesInAMonth = 30 * 24 * 3600
)

// The targets of the packed layout.
const (
	mostRequests     = 7
	mostPutsAndLists = 3
	// mostReplayed is the bound that the manual states for the commits that a load reads.
	mostReplayed = 4096
)

// A bill is the requests of one batch, by their price.
type bill struct{ dear, cheap, free float64 }

func (p *part) bill(side string) bill {
	return bill{p.median(side, "put") + p.median(side, "list"), p.median(side, "get") + p.median(side, "head"), p.median(side, "delete")}
}

func (b bill) requests() float64 { return b.dear + b.cheap + b.free }

func (b bill) dollarsAMonth() string {
	return "$" + count(math.Round((b.dear*putOrListPrice+b.cheap*getOrHeadPrice)*batchesInAMonth))
}

// A requestsCase is run in both layouts. Its sides are named like packed-200-large-empty.
type requestsCase struct {
	partitions   int
	state, batch string
}

func (c requestsCase) side(layout string) string {
	return fmt.Sprintf("%s-%d-%s-%s", layout, c.partitions, c.state, c.batch)
}

func (c requestsCase) label() string {
	return fmt.Sprintf("%d %s stores, %s", c.partitions, c.state, c.batch)
}

func requestsCases() (cases []requestsCase) {
	for _, batch := range []string{"busy", "empty"} {
		for _, state := range []string{"small", "large"} {
			cases = append(cases, requestsCase{4, state, batch}, requestsCase{200, state, batch})
		}
	}
	return cases
}

func (p *page) requests() {
	p.table("Packed: requests", "Target", "PUT or LIST", "Target", "A month", "Spark's layout: requests", "PUT or LIST", "A month")
	var packedSides []string
	for _, c := range requestsCases() {
		packed, sparks := p.bill(c.side("packed")), p.bill(c.side("spark"))
		p.row(c.label(), figure(packed.requests()), atMost(packed.requests(), mostRequests), figure(packed.dear), atMost(packed.dear, mostPutsAndLists),
			packed.dollarsAMonth(), figure(sparks.requests()), figure(sparks.dear), sparks.dollarsAMonth())
		packedSides = append(packedSides, c.side("packed"))
	}
	p.note("A busy batch overwrites %s rows. A month has a batch a second, at S3 Standard's list prices.", p.cell(packedSides[0], "rows"))

	p.table("Packed: most versions to replay", "Target", "A restore's objects", "Its requests", "Spark's layout: objects", "Its requests")
	for _, c := range requestsCases() {
		packed, sparks := c.side("packed"), c.side("spark")
		replayed := p.highest(packed, "most_replayed")
		p.row(c.label(), count(replayed), atMost(replayed, mostReplayed), count(p.highest(packed, "restore_objects")), count(p.highest(packed, "restore_requests")),
			count(p.highest(sparks, "restore_objects")), count(p.highest(sparks, "restore_requests")))
	}
	p.limits()
	p.peak(packedSides...)
}
