package store

import (
	"fmt"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
)

// reply reads the results of a function call, or a list in them, in order. After a missing or mistyped element it
// returns zero values, and getError reports the first such element.
type reply struct {
	items []any
	call  *callResult
}

// callResult is shared by a reply and its nested lists.
type callResult struct {
	functionName string
	// now is Redis's clock during the call, in milliseconds.
	now int64
	err error
}

func (r *reply) hasMore() bool { return len(r.items) > 0 && r.call.err == nil }

func (r *reply) getError() error { return r.call.err }

// reject records that the reply does not have the documented shape.
func (r *reply) reject(expected string, actual any) {
	if r.call.err == nil {
		r.call.err = apierror.Internal.Errorf("the reply of Redis function %s is malformed: expected %s, got %T",
			r.call.functionName, expected, actual)
	}
}

// readAny returns nil at the end of the list.
func (r *reply) readAny() any {
	if len(r.items) == 0 {
		return nil
	}
	item := r.items[0]
	r.items = r.items[1:]
	return item
}

func readTyped[T any](r *reply) T {
	item := r.readAny()
	value, ok := item.(T)
	if !ok {
		r.reject(fmt.Sprintf("%T", *new(T)), item)
	}
	return value
}

func (r *reply) readText() string { return readTyped[string](r) }

func (r *reply) readNumber() int64 { return readTyped[int64](r) }

func (r *reply) readBool() bool { return r.readNumber() == 1 }

func (r *reply) readList() reply { return reply{items: readTyped[[]any](r), call: r.call} }

func (r *reply) readTexts() []string {
	list := r.readList()
	return list.readRemainingTexts()
}

func (r *reply) readRemainingTexts() []string {
	texts := make([]string, len(r.items))
	for i := range texts {
		texts[i] = r.readText()
	}
	return texts
}

func (r *reply) readEntryID() ident.EntryID {
	text := r.readText()
	id, ok := ident.ParseEntryID(text)
	if !ok {
		r.reject("an entry id", text)
	}
	return id
}

// readIndex reads an index into a list of this length.
func (r *reply) readIndex(length int) (index int, ok bool) {
	number := r.readNumber()
	if number < 0 || number >= int64(length) {
		r.reject(fmt.Sprintf("an index below %d", length), number)
	}
	return int(number), r.call.err == nil
}

// readCount reads the number of items that a call has handled, of at most maxCount.
func (r *reply) readCount(maxCount int) int {
	if count, ok := r.readIndex(maxCount + 1); ok {
		return count
	}
	return 0
}

// Due is a time by Redis's clock. The zero Due is never.
type Due struct {
	// At is that time by this machine's clock.
	At time.Time
	// Passed reports that the time had passed when Redis replied.
	Passed bool
}

func (r *reply) readDue() Due {
	dueMs := r.readNumber()
	if dueMs == 0 {
		return Due{}
	}
	return Due{At: time.Now().Add(time.Duration(dueMs-r.call.now) * time.Millisecond), Passed: dueMs <= r.call.now}
}
