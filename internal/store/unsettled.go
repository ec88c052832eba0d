package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var listUnsettledFunction = newFunction("list_unsettled", readOnly)

// UnsettledScan iterates over a group's unsettled messages in the order of Position.Compare.
type UnsettledScan struct {
	store *Store
	after ident.Position
	// includesReady adds the messages that the group has read and that await a delivery.
	includesReady bool
	sources       []*unsettledSource
}

// unsettledSource is one source of lua/functions/list_unsettled.lua in one partition.
type unsettledSource struct {
	group    *Group
	name     string
	priority ident.Priority
	// start is empty after the last page.
	start string
	page  []MessageStatus
}

// UnsettledMessage is a message with its status.
type UnsettledMessage struct {
	MessageStatus
	Message entry.Message
}

// ScanUnsettled starts a scan over the messages after a position that are in flight or retrying in partitions. With
// includesReady it also returns those that the group has read and not yet delivered.
func (s *Store) ScanUnsettled(partitions []*Group, after ident.Position, includesReady bool) *UnsettledScan {
	scan := &UnsettledScan{store: s, after: after, includesReady: includesReady}
	for _, g := range partitions {
		copies := &unsettledSource{group: g, name: "copies", start: fmt.Sprintf("[%020d", after.Entry.Ms)}
		if g.Index == after.Partition {
			copies.start += fmt.Sprintf("%d%020d", after.Priority, after.Entry.Seq)
		}
		scan.sources = append(scan.sources, copies)
		for priority := ident.High; priority <= ident.Low; priority++ {
			start := ident.EntryID{Ms: after.Entry.Ms}
			if g.Index == after.Partition && priority == after.Priority {
				start = after.Entry
			}
			scan.sources = append(scan.sources,
				&unsettledSource{group: g, name: "entries", priority: priority, start: start.String()},
				&unsettledSource{
					group: g, name: "detached", priority: priority, start: fmt.Sprint("(", uint8(priority)),
				})
		}
	}
	return scan
}

// Next returns the next message, or nil at the end. It skips those that Redis no longer has.
func (u *UnsettledScan) Next(ctx context.Context) (*UnsettledMessage, error) {
	for {
		var oldest *unsettledSource
		for _, source := range u.sources {
			if err := u.readPage(ctx, source); err != nil {
				return nil, err
			}
			if len(source.page) > 0 && (oldest == nil || source.page[0].Position.Compare(oldest.page[0].Position) < 0) {
				oldest = source
			}
		}
		if oldest == nil {
			return nil, nil
		}
		next := &UnsettledMessage{MessageStatus: oldest.page[0]}
		oldest.page = oldest.page[1:]
		if err := u.loadMessage(ctx, oldest.group, next); err != nil || next.Message.Record != nil {
			return next, err
		}
	}
}

// loadMessage returns a corrupt copy or entry as its own bytes.
func (u *UnsettledScan) loadMessage(ctx context.Context, g *Group, m *UnsettledMessage) error {
	if m.Token.Storage != ident.StoredInLog {
		if m.Copy != "" {
			m.Message, _ = entry.DecodeCopy(m.Copy)
		}
		return nil
	}
	ref := NewBatchRef(m.Token)
	contents, err := u.store.GetContents(ctx, g, []BatchRef{ref})
	m.Message, _ = contents[ref].Find(m.Token)
	return err
}

// readPage leaves source.page empty only at the end of the source.
func (u *UnsettledScan) readPage(ctx context.Context, source *unsettledSource) error {
	// Detached batches can overlap, so their messages are in order only after all are read and sorted.
	needsSort := source.name == "detached" && source.start != ""
	for (len(source.page) == 0 || needsSort) && source.start != "" {
		g := source.group
		r, err := u.store.callOnGroup(ctx, g, listUnsettledFunction,
			source.name, uint8(source.priority), source.start, u.includesReady)
		if err != nil {
			return err
		}
		source.start = r.readText()
		for list := r.readList(); list.hasMore(); {
			item := list.readList()
			if status := item.readListedStatus(g); status.Position.Compare(u.after) > 0 {
				source.page = append(source.page, status)
			}
		}
		if err := r.getError(); err != nil {
			return err
		}
	}
	if needsSort {
		slices.SortFunc(source.page, func(a, b MessageStatus) int { return a.Position.Compare(b.Position) })
	}
	return nil
}

func (r *reply) readListedStatus(g *Group) MessageStatus {
	location := r.parseBatchName(g.Partition, r.readText(), uint8(r.readNumber()))
	salt := uint32(r.readNumber())
	entryID, hasEntryID := ident.ParseEntryID(r.readText())
	status := r.readMessageStatus(g)
	status.Token.Position = location.Position
	status.Token.Storage = location.Storage
	status.Token.Salt = salt
	status.Position = location.Position
	if hasEntryID {
		status.Position.Entry = entryID
	}
	return status
}
