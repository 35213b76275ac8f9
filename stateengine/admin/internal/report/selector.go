package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/reader"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/vfs"
)

// The errors of a [Selector] that fits no kind of state, or several.
var (
	ErrNoState   = errors.New("no such state")
	ErrAmbiguous = errors.New("the checkpoint has several kinds of state")
)

// A NameError is the [ErrNoState] of a [Selector] whose Store or Variable is
// nowhere in the batch.
type NameError struct {
	Name  string   // as it was given
	Known []string // the batch's stores, or its variables

	cause error
}

func (e *NameError) Error() string { return fmt.Sprintf("%q: %v", e.Name, e.cause) }

// Is reports whether target is [ErrNoState].
func (e *NameError) Is(target error) bool { return target == ErrNoState }

// A Selector picks one kind of state: rows that share a schema.
type Selector struct {
	Operator *int
	// Store is "default", or one of a join's four, such as "left-keyToNumValues".
	Store string
	// Variable is a state variable of transformWithState, or a column family.
	Variable string
	// Timers picks the timers of transformWithState, in place of a Variable.
	Timers bool
	// Partition narrows the rows to one partition.
	Partition *int
}

func (sel Selector) check() error {
	isNegative := func(n *int) bool { return n != nil && *n < 0 }
	switch {
	case sel.Timers && sel.Variable != "":
		return fmt.Errorf("%w: choose the timers or a state variable, and not both", vfs.ErrInvalid)
	case isNegative(sel.Operator) || isNegative(sel.Partition):
		return fmt.Errorf("%w: an operator or a partition cannot be negative", vfs.ErrInvalid)
	}
	return nil
}

func (sel Selector) allowsOperator(id int) bool { return sel.Operator == nil || *sel.Operator == id }

// A selection is one family of one store, at one batch.
type selection struct {
	rules  history.Rules
	batch  *inventory.Batch
	store  inventory.Store
	family inventory.Family
}

// rulesOf returns the rules of whoever committed a batch. That can be Spark in a checkpoint of ours.
func rulesOf(inv *inventory.Inventory, b *inventory.Batch) history.Rules {
	if b.Commit != nil && b.Commit.Holdfast == nil {
		return history.Spark
	}
	return inv.Rules
}

// isJoinSide reports whether the family stands for a store, as in Spark's joins from format 3 on.
func (s selection) isJoinSide() bool { return !s.rules.Catalog && staterow.IsJoinFamily(s.family.Name) }

// isInternal reports whether Spark or package typed keeps the family for itself, so that only its name picks it.
func (s selection) isInternal() bool {
	name := s.family.Name
	reserved := strings.HasPrefix(name, "$")
	if s.rules.Catalog {
		isTimerIndex := reserved && (strings.HasSuffix(name, "_timestampToKey") || strings.HasSuffix(name, "_instantToKey"))
		return isTimerIndex || strings.HasPrefix(name, "$ttl_")
	}
	if !s.store.HasFamilies || s.family.Shape == staterow.Timer {
		return false
	}
	return reserved || name == catalog.DefaultFamily
}

// isInStore reports whether the selection is in a store that has this name for people.
func (s selection) isInStore(name string) bool {
	return name == s.store.Label() || (s.isJoinSide() && name == s.family.Name)
}

func (s selection) matches(sel Selector) bool {
	switch {
	case !sel.allowsOperator(s.store.Operator):
		return false
	case sel.Store != "" && !s.isInStore(sel.Store):
		return false
	case sel.Timers:
		return s.family.Shape == staterow.Timer
	case sel.Variable != "":
		return sel.Variable == s.family.Name
	}
	return !s.isInternal()
}

// choose returns the one kind of state in a batch that sel fits.
func choose(ctx context.Context, r *reader.Reader, b *inventory.Batch, sel Selector) (selection, error) {
	var all, offered, matching []selection
	for _, store := range b.Stores() {
		if len(store.Families) == 0 {
			err := findFamilies(ctx, r, b, &store, sel.Partition)
			if err != nil && sel.allowsOperator(store.Operator) {
				return selection{}, err
			}
		}
		for _, family := range store.Families {
			s := selection{rulesOf(r.Inventory, b), b, store, family}
			all = append(all, s)
			if s.matches(sel) && sel.Variable == "" {
				unused, err := isUnusedDefault(ctx, r, s, sel.Partition)
				if err != nil {
					return selection{}, err
				} else if unused {
					continue
				}
			}
			if !s.isInternal() {
				offered = append(offered, s)
			}
			if s.matches(sel) {
				matching = append(matching, s)
			}
		}
	}
	switch {
	case len(offered)+len(matching) == 0:
		return selection{}, fmt.Errorf("%w: batch %d has no stateful operator, or %s/ is gone", ErrNoState, b.Number, layout.State)
	case len(matching) == 0:
		return selection{}, sel.blameName(all, fmt.Errorf("%w in batch %d; choose one of:%s", ErrNoState, b.Number, listChoices(offered)))
	case len(matching) > 1:
		return selection{}, fmt.Errorf("%w; choose one of:%s", ErrAmbiguous, listChoices(matching))
	case sel.Partition != nil && *sel.Partition >= b.Partitions:
		return selection{}, fmt.Errorf("%w: batch %d has partitions 0 to %d", ErrNoState, b.Number, b.Partitions-1)
	}
	return matching[0], nil
}

// findFamilies gives a store without a schema its families, as plain bytes.
func findFamilies(ctx context.Context, r *reader.Reader, b *inventory.Batch, store *inventory.Store, partition *int) error {
	names := []string{catalog.DefaultFamily}
	if len(store.Refs) > 0 && b.Provider != inventory.HDFS {
		ref := store.Refs[0]
		if partition != nil && *partition < len(store.Refs) {
			ref = store.Refs[*partition]
		}
		if len(ref.Families) > 0 {
			names = slices.Sorted(maps.Keys(ref.Families))
		} else if ref.Digest == "" { // only Spark's snapshots know
			view, err := r.OpenView(ctx, ref)
			if err != nil {
				return err
			}
			defer view.Close()
			names = view.Families()
		}
	}
	store.HasFamilies = store.HasFamilies || len(names) > 1
	for _, name := range names {
		family := inventory.Family{OpaqueKey: true, OpaqueValue: true}
		family.Name = name
		store.Families = append(store.Families, family)
	}
	return nil
}

// isUnusedDefault reports whether the family is the one that every store of ours has, where
// the program keeps its rows in others, as package typed does. Only the rows can tell.
func isUnusedDefault(ctx context.Context, r *reader.Reader, s selection, only *int) (bool, error) {
	undeclared := s.family.Name == catalog.DefaultFamily && s.family.OpaqueKey && s.family.OpaqueValue
	if !s.rules.Catalog || !undeclared || len(s.store.Families) == 1 {
		return false, nil
	}
	for _, err := range storedRows(ctx, r, s, only) {
		return false, err
	}
	return true, nil
}

// blameName makes err a NameError, if one of sel's names is in none of the selections.
func (sel Selector) blameName(all []selection, err error) error {
	stores, variables := map[string]bool{}, map[string]bool{}
	for _, s := range all {
		stores[s.store.Label()], variables[s.family.Name] = true, true
		if s.isJoinSide() {
			stores[s.family.Name] = true
		}
	}
	switch {
	case sel.Store != "" && !stores[sel.Store]:
		return &NameError{sel.Store, slices.Sorted(maps.Keys(stores)), err}
	case sel.Variable != "" && !variables[sel.Variable]:
		return &NameError{sel.Variable, slices.Sorted(maps.Keys(variables)), err}
	}
	return err
}

// listChoices spells each selection on a line, as the command takes it.
func listChoices(choices []selection) (text string) {
	for _, s := range choices {
		text += "\n  --operator " + strconv.Itoa(s.store.Operator)
		if s.store.Name != "" {
			text += " --store " + shellWord(s.store.Name)
		}
		switch {
		case s.isJoinSide():
			text += " --store " + shellWord(s.family.Name)
		case s.family.Shape == staterow.Timer:
			text += " --timers"
		case s.store.HasFamilies:
			text += " --state-var " + shellWord(s.family.Name)
		}
	}
	return text
}

// shellWord quotes a stored name, so that it stays on its line and pasting it runs nothing.
func shellWord(name string) string {
	if name != "" && layout.ValidStoreName(name) {
		return name
	}
	var word strings.Builder
	for _, r := range name {
		if unicode.IsGraphic(r) {
			word.WriteRune(r)
		} else {
			word.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return "'" + strings.ReplaceAll(word.String(), "'", `'\''`) + "'"
}
