package report

// mostOfTheDownload is the share of its time that the first commit may take.
const mostOfTheDownload = 1.0 / 8

func (p *page) coldStart() {
	p.limits()
	download := p.median(holdfast, "download_s")
	for _, m := range []struct{ label, field, target string }{
		{"first commit, against the download", "first_commit_s", atMost(p.median(holdfast, "first_commit_s")/download, mostOfTheDownload)},
		{"the same, with one lookup after another", "first_commit_serial_s", ""},
		{"until the store is local, with that first commit", "local_s", ""},
	} {
		p.row(m.label, p.cell(holdfast, m.field), p.cell(holdfast, "download_s"), figure(p.median(holdfast, m.field)/download), m.target)
	}
	p.peak(holdfast)
	p.note("The store has %s, with %s batches after its snapshot, and the batch %s lookups. All requests share %s MB/s, and each has %s added.",
		p.cell(holdfast, "state_bytes"), p.cell(holdfast, "replayed"), p.cell(holdfast, "lookups"), count(p.median(holdfast, "link_mb_per_s")), p.cell(holdfast, "latency_ms"))
}
