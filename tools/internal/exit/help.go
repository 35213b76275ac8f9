package exit

// Help ends a command's help with the statuses. ok and failed say what 0 and 1
// mean for it, and failed is empty if it never exits 1.
func Help(ok, failed string) string {
	if failed != "" {
		failed = "\n  1    " + failed
	}
	return `

Exit status:
  0    ` + ok + failed + `
  2    misuse: a wrong command, flag or URL
  3    could not look, or finish: network, permission, a missing bucket, a full
       disk, input past a limit, a newer format, a build without RocksDB
  130  interrupted by Ctrl-C; 143 by SIGTERM, 129 by SIGHUP`
}
