package verify

import (
	"bytes"
	"context"
	"slices"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// isSmall reports whether files of a class describe the checkpoint, and hold no rows.
func isSmall(class layout.Class) bool {
	return slices.Contains([]layout.Class{layout.ClassMetadata, layout.ClassLogEntry, layout.ClassOperatorMetadata, layout.ClassSchema, layout.ClassSource}, class)
}

// checkSmallFiles checks what the inventory has only parsed or listed.
func (r *run) checkSmallFiles(ctx context.Context, v *view) {
	implied := v.impliedSchemas()
	files := slices.DeleteFunc(slices.Clone(v.Files), func(f inventory.File) bool {
		_, _, isPin := layout.ParsePin(f.Name)
		return !isSmall(f.Class) && !isPin
	})
	for findings := range ordered.Map(ctx, files, stored.SmallFilesAtOnce, func(ctx context.Context, f inventory.File) ([]Finding, error) {
		findings, err := r.checkSmallFileSums(ctx, v, f)
		if err == nil {
			var more []Finding
			more, err = r.checkContent(ctx, v, f, implied[f.Name])
			findings = append(findings, more...)
		}
		if err != nil && !stored.IsGone(err) {
			findings = append(findings, findingOf(f.Name, err))
		}
		return findings, nil
	}) {
		for _, f := range findings {
			if f.Code == EditedFile { // which checkEdits reports
				v.sumsPredateEdit[f.Path] = true
				continue
			}
			if f.Code == Checksum { // which explains whatever else the file seemed to say
				v.findings = slices.DeleteFunc(v.findings, func(other Finding) bool { return other.Path == f.Path })
			}
			v.add(f)
		}
	}
}

// impliedSchemas returns the schema files that our newest catalog gives Spark.
func (v *view) impliedSchemas() map[string][]byte {
	for _, b := range slices.Backward(v.batches) {
		if b.Rules().Packs {
			break
		} else if b.Rules().Catalog {
			declared, _ := v.Catalog(b.Commit.Holdfast.Catalog)
			files, _ := declared.SparkFiles(max(b.Partitions, 1))
			return files
		}
	}
	return nil
}

func (r *run) checkSmallFileSums(ctx context.Context, v *view, f inventory.File) (findings []Finding, err error) {
	sidecar := layout.Sidecar(f.Name)
	if !v.hasSums(f.Name) {
		return nil, nil
	}
	sums, err := checkSums(ctx, r.fsys, f.Name, false)
	switch {
	case err != nil:
		return nil, err
	case sums.against == sidecar:
		findings = append(findings, newFinding(Warning, BadSidecar, sidecar, "it does not fit its file (%s); Spark does not look at it", sums.mismatch).fixedBy(SetAside))
	case sums.mismatch == "":
	case f.Size == 0:
		findings = append(findings, newFinding(Error, Malformed, f.Name, "the file is empty"))
	case v.Fault(f.Name) != nil: // no edit on purpose would leave that
		findings = append(findings, newFinding(Error, Checksum, f.Name, "%s", sums.mismatch))
	default:
		stale, err := r.judgeStaleSum(ctx, v, f.Name, sums)
		if err != nil {
			return nil, err
		}
		findings = append(findings, stale)
	}
	for _, flaw := range sums.flaws {
		if flaw.Path != sidecar { // which Spark reads only beside a state file
			findings = append(findings, flaw)
		}
	}
	return findings, nil
}

// checkContent reads a file only if there is more to check than the inventory has.
// implied is what a schema file must hold, or nil.
func (r *run) checkContent(ctx context.Context, v *view, f inventory.File, implied []byte) ([]Finding, error) {
	if dir, batch, _ := layout.ParseEntry(f.Name); f.Class == layout.ClassLogEntry && dir == layout.Commits {
		if c := v.Commits.Value(batch); c != nil && c.LacksWatermark {
			return []Finding{newFinding(Error, Malformed, f.Name, "it has fields, and no nextBatchWatermarkMs")}, nil
		}
	}
	isImplied := f.Class == layout.ClassSchema && implied != nil
	isPin := f.Class == layout.ClassPrivate
	if !isImplied && !isPin {
		return nil, nil
	}
	data, err := stored.ReadMetadata(ctx, r.fsys, f.Name)
	switch {
	case err != nil:
	case isImplied && !bytes.Equal(data, implied):
		return []Finding{newFinding(Error, WrongFile, f.Name, "it is not the schema that the commit declares")}, nil
	case isPin:
		if _, err := stored.Unseal[[]string](data); err != nil {
			return []Finding{findingOf(f.Name, err).fixedBy(SetAside)}, nil
		}
	}
	return nil, err
}
