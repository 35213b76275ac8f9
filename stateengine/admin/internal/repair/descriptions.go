package repair

import (
	"encoding/json"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/backup"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// restoreQueryID writes a lost metadata file again. It never invents an id: a sink may know the old one.
func (p *planner) restoreQueryID() (err error) {
	given, recorded := p.QueryID, p.recordedQueryID()
	var data []byte
	switch {
	case p.lacksQueryID():
		return p.ask(p.ToBatch, `the query id is lost; find it in the driver's log ("Starting ... [id = ...]"), in a progress report or in the sink`)
	case given != "" && recorded != "" && given != recorded:
		return p.refuse("the checkpoint's query id is %s, and not %s", recorded, given)
	case !p.verdict.Faulty(layout.Metadata):
		return nil
	case recorded != "":
		p.note("Restores the query id, %s, from the logs.", recorded)
		data, err = batchlog.EncodeMetadata(recorded)
	default:
		p.note("Restores the query id as %s.", given)
		data, err = json.Marshal(map[string]string{"id": given})
	}
	p.replace(layout.Metadata, data)
	return err
}

// recordedQueryID returns the query id that the checkpoint itself vouches for, if any.
func (p *planner) recordedQueryID() string {
	if !p.verdict.Faulty(layout.Metadata) {
		return p.inv.QueryID
	}
	for _, number := range slices.Backward(p.timeline.planned) {
		if offsets := p.inv.Offsets.Value(number); offsets != nil && offsets.Holdfast != nil {
			return offsets.Holdfast.QueryID
		}
	}
	return ""
}

func (p *planner) lacksQueryID() bool {
	return p.verdict.Faulty(layout.Metadata) && p.QueryID == "" && p.recordedQueryID() == ""
}

// repairDescriptions sees to the schemas and the operator metadata.
//
// Spark writes the older kinds again at its next start, so a damaged one can go. Metadata
// of version 2 names its schemas, so one sound file of it must remain, with those schemas.
func (p *planner) repairDescriptions() error {
	if p.last == noBatch {
		return nil
	}
	if b := p.inv.At(p.last); b.Rules().Catalog {
		return p.describeFromCatalog(b)
	}
	for _, f := range p.verdict.Findings {
		if f.Code == verify.OperatorStops && f.Version > p.last+1 {
			p.resolved[f.Path] = true
			p.warn("if the query no longer has the operator of %s, nothing is lost and this rewind is not needed", f.Path)
		}
	}
	named, err := p.repairOperatorMetadata()
	if err != nil {
		return err
	}
	for _, f := range p.inv.Files {
		damaged := f.Class == layout.ClassSchema && p.verdict.Faulty(f.Name)
		superseded := len(named) > 0 && !named[f.Name]
		if damaged && (!layout.IsSchemaV3(f.Name) || superseded) {
			p.dropDescription(f.Name)
		}
	}
	return nil
}

// repairOperatorMetadata returns the schemas that the remaining metadata names.
func (p *planner) repairOperatorMetadata() (named map[string]bool, err error) {
	named = map[string]bool{}
	described := map[int]bool{} // the operators that keep a sound file of version 2
	var damaged []string
	for _, f := range p.operatorMetadata() {
		operator, from, _ := layout.ParseOperatorMetadata(f.Name)
		isLater := from > p.last && p.dropLater
		switch {
		case isLater && described[operator]:
			p.quarantine[f.Name] = true
		case p.verdict.Faulty(f.Name):
			damaged = append(damaged, f.Name)
		case from >= 0:
			described[operator] = true
			if err := p.repoint(f.Name, named); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range damaged {
		if operator, from, _ := layout.ParseOperatorMetadata(name); from < 0 || described[operator] {
			p.dropDescription(name)
		}
	}
	return named, nil
}

// operatorMetadata returns those files, with each operator's oldest first.
func (p *planner) operatorMetadata() []inventory.File {
	files := slices.DeleteFunc(slices.Clone(p.inv.Files), func(f inventory.File) bool { return f.Class != layout.ClassOperatorMetadata })
	slices.SortStableFunc(files, func(a, b inventory.File) int { return len(a.Name) - len(b.Name) }) // so 9 comes before 10
	return files
}

func (p *planner) dropDescription(name string) {
	p.quarantine[name] = true
	p.note("Sets aside damaged schemas or operator metadata. Spark writes them again at its next start.")
	p.warn("Spark cannot check the next start against a schema that is set aside, so do not change the query in that start")
}

// repoint has operator metadata name its schemas where they are, and adds those to named.
func (p *planner) repoint(name string, named map[string]bool) error {
	metadata, moved := p.inv.Metadata(name), false
	for _, store := range metadata.Stores {
		for _, uri := range store.SchemaPaths {
			schema := layout.SchemaV3(int(metadata.ID), store.Name, uri)
			named[schema] = true
			moved = moved || !verify.LeadsTo(uri, p.SparkURL, schema)
		}
	}
	if p.SparkURL == "" || !moved {
		return nil
	}
	data, _, err := backup.Metadata(inventory.Operator{ID: int(metadata.ID), Metadata: metadata}, 0, p.SparkURL)
	p.replace(name, data)
	p.note("Points the operator metadata at the schemas under %s. Spark must know the checkpoint by that URL.", p.SparkURL)
	return err
}

// describeFromCatalog writes again the damaged files that only Spark reads.
func (p *planner) describeFromCatalog(b *inventory.Batch) error {
	declared, _ := p.inv.Catalog(b.Commit.Holdfast.Catalog)
	implied, err := declared.SparkFiles(b.Partitions)
	if err != nil {
		return err
	} else if b.Rules().Packs {
		implied = nil
	}
	for _, f := range p.inv.Files {
		describes := f.Class == layout.ClassSchema || f.Class == layout.ClassOperatorMetadata
		if !describes || !p.verdict.Faulty(f.Name) {
			continue
		}
		p.quarantine[f.Name] = true
		if implied[f.Name] != nil {
			p.replace(f.Name, implied[f.Name])
			p.note("Writes Spark's description of the stores again, from the commit's own.")
		}
	}
	// The last batch loads, so a catalog with an error is that of batches which go.
	for _, f := range p.verdict.Findings {
		if f.Severity == verify.Error && path.Dir(f.Path) == layout.Schemas {
			p.quarantine[f.Path] = true
		}
	}
	return nil
}
