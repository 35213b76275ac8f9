package main

// Each edit quotes as little as it can, so that it outlives changes around it.
// Each test is narrow and deterministic, and in the smallest package that can tell.
var safeguards = []safeguard{
	{
		"epoch check after a log entry", "stateengine/internal/storage/fence/epoch.go", omit("e.Check(ctx, fsys)"),
		"stateengine/fencedlog", "TestSuccessorAdoptsALateEntry",
	},
	{
		"epoch check before a delete", "stateengine/internal/storage/sweep/sweep.go", omit("s.Epoch.Check(ctx, s.FS)"),
		"stateengine", "TestFencedProcessPublishesAndDeletesNothing",
	},
	{
		"epoch check before a RocksDB snapshot", "stateengine/internal/engine/snapshotter/zip.go", omit("p.epoch.Check(ctx, c.env.Files.Bare)"),
		"stateengine", "TestFencedProcessPublishesAndDeletesNothing",
	},
	{
		"epoch check before a memory snapshot", "stateengine/internal/engine/snapshotter/capture.go", omit("p.epoch.Check(ctx, c.env.Files.Bare)"),
		"stateengine", "TestFencedProcessPublishesAndDeletesNothing",
	},
	{
		"pin of a snapshot's SSTs", "stateengine/internal/storage/retain/pin.go", edit{"Seal(names)", "Seal(names[:0])"},
		"stateengine", "TestD3_UploadsInFlightAreNotOrphans",
	},
	{
		"read-back before retention deletes changelogs", "stateengine/internal/storage/retain/retain.go", always("!asBase"),
		"stateengine", "TestRetentionKeepsWhatRebuildsADamagedSnapshot",
	},
	{
		"scrub of an old SST", "stateengine/internal/engine/scrub/scrub.go", never("k.olderThan(scrubAfter, head)"),
		"stateengine", "TestScrubRepairsAnOldSST",
	},
	{
		"read-back at Close", "stateengine/internal/engine/scrub/scrub.go", always("len(ssts) == 0"),
		"stateengine", "TestCloseRepairsAnSSTBeforeItGivesUpItsCopy",
	},
	{
		"digest of the copy that replaces an SST", "stateengine/internal/engine/scrub/readback.go", never("digester.Digest() != sst.Digest"),
		"stateengine", "TestDamagedLocalCopyReplacesNothing",
	},
	{
		"check that a slot is still ours", "stateengine/internal/local/workdir/slot.go", always("isNamed(s.lock)"),
		"stateengine", "TestJobsThatShareAnEmptiedWorkFolderKeepTheirOwnRows",
	},
	{
		"restore that needs its database", "stateengine/rocksdb/running.go", edit{"create_if_missing=%t;error_if_exists=%[1]t", "create_if_missing=true;error_if_exists=%t"},
		"stateengine", "TestDatabaseThatVanishesDuringALoadIsNotTakenForEmpty",
	},
	{
		"reload after a local fault in a snapshot", "stateengine/internal/engine/working/copy.go", edit{"retired.Store(true)", "retired.Store(false)"},
		"stateengine", "TestSnapshotsOutliveDamageToRocksDBsOwnFiles",
	},
	{
		"identity of an SST in a remote read", "stateengine/internal/format/sstable/cache.go", omit("t.CheckIdentity(&f.meta)"),
		"stateengine", "TestARemoteReadRefusesTheSSTOfAFork",
	},
	{
		"whole load after a remote fault", "stateengine/internal/engine/load/remote.go", never("j.Scrubber.Suspects()"),
		"stateengine", "TestDamageBeyondRepairIsNoPassingFault",
	},
	{
		"reload after a remote download fails", "stateengine/internal/engine/working/copy.go", never("c.remote.Failed()"),
		"stateengine", "TestDamageThatTheDownloadMeetsStartsTheRepair",
	},
	{
		"retention under a remote store", "stateengine/internal/engine/load/remote.go",
		edit{"err = s.job.orOvertaken(ctx, err)", "if !" + isRemoved + " { err = s.job.orOvertaken(ctx, err) }"},
		"stateengine", "TestRetentionUnderARemoteStoreIsNoDamage",
	},
	{
		"budget of a remote store", "stateengine/internal/engine/working/remote.go", always("held <= b.meter.Allowed.Load()/2"),
		"stateengine", "TestAFullBudgetWaitsForTheDownload",
	},
	{
		"bound on open databases", "stateengine/internal/local/descriptors/descriptors.go", never("n > r.held"),
		"stateengine", "TestManyStoresRestartWithinTheDescriptorLimit",
	},
	{
		"wait for overdue maintenance", "stateengine/internal/engine/maintenance/worker.go", always("w.scheduler.paused.Load()"),
		"stateengine", "TestProcessesThatNeverCloseKeepHistoryBounded",
	},
	{
		"floor of a log", "stateengine/internal/storage/fence/floor.go", edit{"max(highest, f.number)", "0"},
		"stateengine/fencedlog", "TestB4_TrimmingDoesNotReopenANumber",
	},
	{
		"folder fsync after a commit", "backends/local/foldersync.go", omit("f.disk.syncFolder(f.folder)"),
		"backends/local", "TestB6_PowerCutKeepsAcknowledgedFiles",
	},
	{
		"folder fsync of a new folder's parents", "backends/local/anchor.go", omit("b.syncs.next(disk, parent).wait()"),
		"backends/local", "TestB6_PowerCutKeepsAcknowledgedFiles",
	},
	{
		"file fsync before a commit", "backends/local/write.go", omit("u.file.Sync()"),
		"backends/local", "TestB6_PowerCutKeepsAcknowledgedFiles",
	},
	{
		"folder fsync of a file whose sidecar failed", "backends/local/write.go", edit{"{\n\t\treturn u.syncName()", "{\n\t\treturn nil"},
		"backends/local", "TestB6_SealedWriteUnderEachFault",
	},
	{
		"write ID that knows its own file", "vfs/settle.go", never("holder.WriteID == u.stamp.WriteID"),
		"vfs", "TestB1_LostReply",
	},
	{
		"write ID that knows a rival's file", "vfs/settle.go", always("holder.WriteID == u.stamp.WriteID"),
		"vfs", "TestB1_LostReply",
	},
	{
		"write ID that ties a sidecar to its file", "integrity/evidence.go", always("stamp.WriteID == e.sidecar.writeID"),
		"integrity", "TestWhoDecides",
	},
	{
		"block verification of a range", "integrity/open.go", always("sums.matches(index, block)"),
		"integrity", "TestEveryDamageIsCaught",
	},
	{
		"block verification of a stream", "integrity/stream.go", edit{"!sums.matches(", "false && !sums.matches("},
		"integrity", "TestEveryDamageIsCaught",
	},
	{
		"digest chain from offsets to the last commit", "stateengine/internal/batchlog/head.go", never("o.Holdfast.Previous != head.Last.Commit.Digest"),
		"fuzz/safeguards", "TestPendingOffsetsOfAForkAreRefused",
	},
	{
		"digest chain from a commit to its offsets", "stateengine/internal/batchlog/batch.go", never("commit.Holdfast.Offsets != offsets.Digest"),
		"fuzz/safeguards", "TestCommittedOffsetsOfAForkAreRefused",
	},
	{
		"digest chain from a commit to a changelog", "stateengine/internal/storage/storedir/log.go", never("got != l.expected"),
		"fuzz/safeguards", "TestChangelogOfAForkIsRefused",
	},
	{
		"digest chain from a snapshot to an SST", "stateengine/internal/storage/snapshot/sst.go", never("digester.Digest() != s.Digest"),
		"fuzz/safeguards", "TestSSTOfAForkIsRefused",
	},
	{
		"digest of a packed part", "stateengine/internal/storage/stored/part.go", never("digest != part.Digest"),
		"fuzz/safeguards", "TestPartOfAForkIsRefused",
	},
	{
		"checksum of a packed head", "stateengine/internal/format/pack/pack.go", never("xxh3.Hash(data[:sumAt]) != binary.LittleEndian.Uint64(data[sumAt:])"),
		"fuzz/safeguards", "TestPartOfAForkWithItsDigestIsRefused",
	},
	{
		"chain of packed attempts", "stateengine/internal/storage/stored/packindex.go", never("index.ID != of.ID"),
		"stateengine/checkpoint", "TestTheChainCatchesTheCommitOfAFork",
	},
	{
		"packed commits that a store needs", "stateengine/internal/engine/trim.go",
		edit{"_ = passes.Wait()", "_ = passes.Wait(); if " + isRemoved + " { bases = nil }"},
		"fuzz/safeguards", "TestCommitsBelowTheFloorStayForAStoreThatNeedsThem",
	},
	{
		"read-back of a packed base snapshot", "stateengine/internal/storage/retain/packed.go", always("file == c.Seen.readBack"),
		"stateengine/checkpoint", "TestADamagedSnapshotKeepsTheCommitsThatRebuildIt",
	},
	{
		"epoch check after a packed commit's floor", "stateengine/checkpoint/packed.go",
		edit{"parts, flooring.Wait)", "parts, func() { if !" + isRemoved + " { flooring.Wait() } })"},
		"fuzz/safeguards", "TestTakeoverWhileTheFloorIsOnItsWayIsSeen",
	},
	{
		"epoch check after a wait for a packed trim", "stateengine/checkpoint/trim.go", omit("c.epoch.Confirm(ctx, c.fsys, layout.CommitEntry(last.Number))"),
		"fuzz/safeguards", "TestTakeoverWhileACommitWaitsForItsTrimIsSeen",
	},
	{
		"epoch check before packed commits are deleted", "stateengine/internal/storage/fence/floor.go", omit("e.Check(ctx, fsys)"),
		"stateengine/checkpoint", "TestAPackedWriterThatIsReplacedDeletesNothing",
	},
	{
		"no reuse of SSTs after a packed snapshot", "stateengine/internal/engine/snapshotter/zip.go", never("last.File.Version < c.newestInline()"),
		"fuzz/safeguards", "TestNoSSTIsReusedAcrossASnapshotInACommit",
	},
	{
		"check of each change in a batch", "stateengine/checkpoint/batch.go", edit{"Watch(s.check)", "Watch(nil)"},
		"stateengine/checkpoint", "TestEveryRowIsChecked",
	},
	{
		"check of each change that a worker reports", "stateengine/checkpoint/delegate.go", edit{"check.Inspect(name, change)", "check.Inspect(name[:0], change)"},
		"stateengine/checkpoint", "TestEveryRowIsChecked",
	},
	{
		"check of a misplaced delete", "stateengine/checkpoint/rowcheck.go", never("len(check.strayDeletes) > 0"),
		"stateengine/checkpoint", "TestEveryRowIsChecked",
	},
	{
		"check of a worker's declaration", "stateengine/checkpoint/work.go", never("!w.checked.Load()"),
		"stateengine/checkpoint", "TestWorkerMustCheckAStoreThatHasASchema",
	},
	{
		"comparison with an adopted commit", "stateengine/checkpoint/commit.go", never("!sameEffect(own, b.state.head.Last.Commit)"),
		"stateengine/checkpoint", "TestAdoptionSucceedsOnlyWithTheSameChanges",
	},
	{
		"bound on a watermark", "stateengine/checkpoint/clock.go", never("b.nextWatermarkMs > o.WatermarkMs"),
		"stateengine/checkpoint", "TestWatermarkFarAheadIsRefused",
	},
	{
		"bound on a leap of the clock", "stateengine/checkpoint/clock.go", never("leap.Abs() > maxLeap"),
		"stateengine/checkpoint", "TestLeapOfTheSystemClockIsRefused",
	},
	{
		"bound on a stored timestamp", "stateengine/checkpoint/clock.go", never("timestampMs-nowMs > maxLead.Milliseconds()"),
		"stateengine/checkpoint", "TestStoredTimeFarAheadStopsTheQueryUntilItIsCured",
	},
	{
		"history that a receipt must end", "stateengine/checkpoint/receipt.go", edit{"last.History == b.history", "last.Number < own.Number"},
		"stateengine/checkpoint", "TestReceiptTellsNewFromRepeatedFromForked",
	},
	{
		"history that makes a repeat", "stateengine/checkpoint/receipt.go", edit{"last.History == own.History", "last.Number == own.Number"},
		"stateengine/checkpoint", "TestReceiptTellsNewFromRepeatedFromForked",
	},
	{
		"second listing of epochs after a rival", "stateengine/internal/storage/fence/listing.go", always("l.Newest == e-1"),
		"stateengine/checkpoint", "TestRewindAfterTheListingOfEpochsIsSeen",
	},
	{
		"second read that confirms a fault in the logs", "stateengine/internal/batchlog/head.go", always("err.Error() == fault"),
		"stateengine/checkpoint", "TestLatestIsNotMisledByALateFloor",
	},
	{
		"floor that shows a checkpoint is not new", "stateengine/checkpoint/takeover.go", always("c.state.log.Floor == 0"),
		"stateengine/checkpoint", "TestFolderWithOnlyAFloorIsNoNewCheckpoint",
	},
	{
		"non-empty rule for an archive", "zipcheck/zipcheck.go", never("len(archive.File) == 0"),
		"zipcheck", "TestRules",
	},
	{
		"non-empty rule for an entry", "zipcheck/zipcheck.go", never("size == 0"),
		"zipcheck", "TestE1_EmptyMemberIsRefusedBeforeItIsVisible",
	},
	{
		"choice of sink", "stateengine/admin/internal/journal/sinkchoice.go", edit{"case j.Sink != nil:", "case true:"},
		"stateengine/admin", "TestARewindNeedsASinkAndAStoppedQuery",
	},
	{
		"stopped query before a rewind", "stateengine/admin/internal/journal/running.go", always("idle > longestWait(p.inventory)"),
		"stateengine/admin", "TestARewindNeedsASinkAndAStoppedQuery",
	},
	{
		"times of a sink's output", "stateengine/admin/internal/sinklog/owner.go", always("byDriver.holds(written)"),
		"stateengine/admin", "TestTheSinkOfALaterQueryIsRefused",
	},
	{
		"sink's log that has moved", "stateengine/admin/internal/journal/sink.go", never("!known"),
		"stateengine/admin", "TestARestoreSurvivesAKillAtEachStepInTheSink",
	},
	{
		"mark of a backup", "stateengine/admin/internal/backup/logs.go", never("d.opts.Backup"),
		"stateengine/admin", "TestNoProgramStartsOnABackup",
	},
	{
		"digest of a rewrite's edit", "stateengine/admin/internal/rewrite/repeat.go", never("digest != recorded"),
		"stateengine/admin/internal/rewrite", "TestAnotherEditUnderTheSameNameIsRefused",
	},
	{
		"parity that belongs to its file", "integrity/parity.go", always("p.isOf(record)"),
		"integrity", "TestAnEarlierFilesParityNeverComesBack",
	},
	{
		"floor of a pointer", "stateengine/fencedlog/pointer.go", never("number < floor"),
		"stateengine/fencedlog", "TestAStalledSwapNeverWins",
	},
	{
		"block check of a rebuilt snapshot", "stateengine/internal/storage/snapshot/publish.go", omit("u.checkLocal(*sst, file, digester.Size)"),
		"stateengine/admin/internal/snapwrite", "TestLocalDamageIsNotPublished",
	},
	{
		"lineage that proves a lost commit", "stateengine/admin/internal/verify/lineage.go", never("len(attempts) == 0"),
		"stateengine/admin/internal/repair", "TestALostCommitIsNotWrittenForAnAttemptThatNoLineageNames",
	},
	{
		"manifest only after every file", "integrity/publish.go", edit{"failures++", "failures += 0"},
		"integrity", "TestATreeWithAnythingLeftBehindIsNotPublished",
	},
	{
		"manifest's sum of a restored file", "integrity/published.go", edit{"found.Mismatch(e.Sum)", "found.Mismatch(found)"},
		"integrity", "TestTheManifestShowsWhatNoSidecarCan",
	},
	{
		"second look at a source that may be changing", "internal/steady/steady.go", never("!unchanged"),
		"integrity", "TestATreeWithAnythingLeftBehindIsNotPublished",
	},
}
