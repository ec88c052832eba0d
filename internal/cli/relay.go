package cli

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// maxPipeCapacity is the largest buffer that an unprivileged process can give a pipe on Linux.
const maxPipeCapacity = 1 << 20

// relayBuffers have the size of a full pipe, so that a read never splits one write of a command, and the lines of
// concurrent commands do not interleave.
var relayBuffers = sync.Pool{New: func() any { return new([pipeCapacity]byte) }}

// relay copies a command's output from a pipe to a destination. Unlike a shared file descriptor, it distinguishes a
// failure of the destination from a failure of the command.
type relay struct {
	// writeEnd is the file to pass to the command.
	writeEnd, readEnd *os.File
	destination       io.Writer
	onFailure         func()

	done     chan struct{}
	writeErr error
}

// startRelay starts copying. After a write error it calls onFailure and discards further output, so that the command
// neither blocks nor receives SIGPIPE. The caller must call close.
func startRelay(destination io.Writer, onFailure func()) (*relay, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{
		readEnd: readEnd, writeEnd: writeEnd,
		destination: destination, onFailure: onFailure, done: make(chan struct{}),
	}
	go r.copyOutput()
	return r, nil
}

func (r *relay) copyOutput() {
	defer close(r.done)
	buffer := relayBuffers.Get().(*[pipeCapacity]byte)
	defer relayBuffers.Put(buffer)
	for {
		byteCount, err := r.readEnd.Read(buffer[:])
		r.forwardOutput(buffer[:byteCount])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// close was called. EOF follows the buffered output, unless a process that left the process group has
			// the pipe open. The output is read first, so that a slow destination cannot use up the deadline.
			_ = r.readEnd.SetReadDeadline(time.Now().Add(exitGracePeriod))
			remaining, _ := io.ReadAll(io.LimitReader(r.readEnd, maxPipeCapacity))
			r.forwardOutput(remaining)
		}
		if err != nil {
			return
		}
	}
}

func (r *relay) forwardOutput(data []byte) {
	if len(data) == 0 {
		return
	}
	if _, err := r.destination.Write(data); err != nil && r.writeErr == nil {
		r.writeErr = err
		r.onFailure()
	}
}

// close waits until the output in the pipe has been copied, and sets writeErr. Call it after the command has exited.
func (r *relay) close() {
	_ = r.writeEnd.Close()
	_ = r.readEnd.SetReadDeadline(time.Now())
	<-r.done
	_ = r.readEnd.Close()
}
