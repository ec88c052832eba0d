package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// blockedWriteTimeout is how long a write of up to pipeCapacity bytes may block during shutdown.
	blockedWriteTimeout = 2 * time.Second
	// pipeCapacity is the default buffer size of a pipe on Linux, and the maximum on macOS.
	pipeCapacity = 64 << 10
)

// output is standard output or standard error. A slow reader applies backpressure until ctx is canceled; after that
// a blocked write times out, so that it cannot prevent shutdown. The first error fails all later writes.
type output struct {
	ctx      context.Context
	file     *os.File
	fileMode os.FileMode
	terminal bool
	// onFailure, if not nil, is called with the first error before Write returns it. Set it before any write.
	onFailure func(error)

	mu     sync.Mutex
	err    error
	buffer []byte // A write that timed out still references it, so the caller's slice cannot be used.
}

func newOutput(ctx context.Context, file *os.File) *output {
	o := &output{ctx: ctx, file: file, fileMode: os.ModeIrregular, terminal: isTerminal(file)}
	if info, err := file.Stat(); err == nil {
		o.fileMode = info.Mode()
	}
	return o
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (o *output) isPipe() bool { return o.fileMode&(os.ModeNamedPipe|os.ModeSocket) != 0 }

// Write writes all of data or returns an error. It is safe for concurrent use.
func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return 0, o.err
	}
	o.err = o.writeAll(data)
	if o.err == nil {
		return len(data), nil
	}
	if o.onFailure != nil {
		o.onFailure(o.err)
	}
	return 0, o.err
}

func (o *output) writeAll(data []byte) error {
	if o.fileMode.IsRegular() {
		// A file does not block, and a single write keeps the appends of several processes from interleaving.
		_, err := o.file.Write(data)
		return err
	}
	for chunk := range slices.Chunk(data, pipeCapacity) {
		if err := o.writeChunk(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) writeChunk(chunk []byte) error {
	o.buffer = append(o.buffer[:0], chunk...)
	done := make(chan error, 1)
	go func() {
		_, err := o.file.Write(o.buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-o.ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(blockedWriteTimeout):
		return fmt.Errorf("%w: a write to %s was blocked for %s", errInterrupted, o.file.Name(), blockedWriteTimeout)
	}
}
