package store

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
)

var getContentsFunction = newFunction("get_contents", readOnly)

const (
	contentCacheBytes      = 12 << 20
	cachedContentOverhead  = 300
	maxContentNamesPerCall = 500
	// detachedTime is Batch.DETACHED_TIME in lua/lib/batch.lua.
	detachedTime = math.MaxUint64
)

// Content is the decoded entry or entry range of a pending batch. The zero Content is one that Redis no longer has.
type Content struct {
	decoded *entry.Entry
	firstID ident.EntryID
}

// Find returns the message that a token names, and why it could not be decoded, if so. Its Record is nil if Redis no
// longer has it.
func (c Content) Find(token ident.Token) (entry.Message, error) {
	// The token of a detached batch does not have the id of its entry.
	token.Entry = c.firstID
	return c.decoded.Find(token.Position)
}

// BatchRef identifies the content of a pending batch.
type BatchRef struct {
	Entry ident.EntryID
	// Salt is 0 unless the content is a pack or a range. Entry ids can repeat after Redis has lost data.
	Salt     uint32
	Priority ident.Priority
}

// NewBatchRef returns the reference of a token whose message is stored in the log.
func NewBatchRef(t ident.Token) BatchRef {
	return BatchRef{Entry: t.Entry, Salt: t.Salt, Priority: t.Priority}
}

type contentKey struct {
	partition string
	// group is set only for a detached batch, whose name is unique only within its group.
	group string
	BatchRef
}

func newContentKey(p *Partition, ref BatchRef) contentKey {
	return contentKey{partition: p.prefix, BatchRef: ref}
}

func newGroupContentKey(g *Group, ref BatchRef) contentKey {
	key := newContentKey(g.Partition, ref)
	if ref.Entry.Ms == detachedTime {
		key.group = g.Name + "|" + g.uid
	}
	return key
}

// contentCache keeps decoded content for groups that share it, or that lease it in parts.
type contentCache struct {
	mu       *sync.Mutex
	contents *simplelru.LRU[contentKey, Content]
	bytes    int
}

func newContentCache() contentCache {
	contents, _ := simplelru.NewLRU[contentKey, Content](math.MaxInt, nil) // fails only for a size below 1
	return contentCache{mu: new(sync.Mutex), contents: contents}
}

func (c *contentCache) get(key contentKey) (Content, bool) {
	if key.Salt == 0 {
		return Content{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents.Get(key)
}

func (c *contentCache) add(key contentKey, content Content) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key.Salt == 0 || c.contents.Contains(key) {
		return
	}
	c.contents.Add(key, content)
	c.bytes += content.decoded.Size + cachedContentOverhead
	for c.bytes > contentCacheBytes {
		_, oldest, _ := c.contents.RemoveOldest()
		c.bytes -= oldest.decoded.Size + cachedContentOverhead
	}
}

func (s *Store) cacheWrittenPacks(p *Partition, entries []NewEntry, salt uint32, offsets WriteOffsets) {
	for _, e := range entries {
		offsets.Before[e.Priority].Seq += uint64(e.Count)
		id := offsets.Before[e.Priority]
		s.contents.add(newContentKey(p, BatchRef{Entry: id, Salt: salt, Priority: e.Priority}), Content{e.Decoded, id})
	}
}

// decodeEntry uses the cache, but does not add to it.
func (s *Store) decodeEntry(p *Partition, priority ident.Priority, id ident.EntryID, fields []string) *entry.Entry {
	ref := BatchRef{Entry: id, Salt: p.Format.Salt(fields), Priority: priority}
	if content, ok := s.contents.get(newContentKey(p, ref)); ok {
		return content.decoded
	}
	return p.Format.Decode(fields)
}

// readContent decodes a list from Log.get_content in lua/lib/log.lua.
func (s *Store) readContent(p *Partition, priority ident.Priority, firstID ident.EntryID, list *reply) Content {
	if !list.hasMore() {
		return Content{}
	}
	if _, isRange := list.items[0].(int64); !isRange {
		return Content{s.decodeEntry(p, priority, firstID, list.readRemainingTexts()), firstID}
	}
	entries := make([]entry.RangeEntry, 0, len(list.items)/4)
	var fields []string
	for list.hasMore() {
		fieldCount := list.readCount(len(list.items))
		rangeEntry := entry.RangeEntry{ID: list.readEntryID()}
		fields = fields[:0]
		for range fieldCount {
			fields = append(fields, list.readText())
		}
		if len(fields) > 0 {
			rangeEntry.Entry = p.Format.Decode(fields)
		}
		entries = append(entries, rangeEntry)
	}
	return Content{entry.NewRange(entries), firstID}
}

// GetContents returns the content for each of refs, from the cache or from Redis.
func (s *Store) GetContents(ctx context.Context, g *Group, refs []BatchRef) (map[BatchRef]Content, error) {
	contents := make(map[BatchRef]Content)
	var missing []BatchRef
	for _, ref := range refs {
		if _, isSeen := contents[ref]; isSeen {
			continue
		}
		content, isCached := s.contents.get(newGroupContentKey(g, ref))
		contents[ref] = content
		if !isCached {
			missing = append(missing, ref)
		}
	}
	for len(missing) > 0 {
		names := make([]any, min(len(missing), maxContentNamesPerCall))
		for i := range names {
			position := ident.Position{Priority: missing[i].Priority, Entry: missing[i].Entry}
			names[i] = formatBatchName(position, ident.StoredInLog)
		}
		r, err := s.callOnGroup(ctx, g, getContentsFunction, names...)
		if err != nil {
			return nil, err
		}
		for list := r.readList(); list.hasMore() && len(missing) > 0; missing = missing[1:] {
			ref, salt, firstID, fields := missing[0], uint32(list.readNumber()), list.readEntryID(), list.readList()
			if fields.hasMore() && salt == ref.Salt {
				contents[ref] = s.readContent(g.Partition, ref.Priority, firstID, &fields)
				s.contents.add(newGroupContentKey(g, ref), contents[ref])
			}
		}
		if err := r.getError(); err != nil {
			return nil, err
		}
	}
	return contents, nil
}
