package cli

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// exitGracePeriod is how long a process may continue before SIGTERM: a command after an output has failed or
	// closed, and a background process after the command that started it has exited.
	exitGracePeriod = 2 * time.Second
	// forcedExitTimeout is how long subscribe may take to release its deliveries after a second signal.
	forcedExitTimeout = 5 * time.Second
)

// streamMonitor stops subscribe or tail when an output fails or a signal arrives, and determines the exit status.
//
// Shutdown has three stages. session.ctx is canceled: no more messages are processed. terminateCtx is canceled:
// running --exec commands receive SIGTERM. killCtx is canceled: they receive SIGKILL.
type streamMonitor struct {
	session               *session
	terminateCtx, killCtx context.Context
	terminate, kill       context.CancelFunc

	maxMessages    int64
	processedCount atomic.Int64
	readerExited   atomic.Bool
	firstErr       atomic.Pointer[error]
}

// startStreamMonitor monitors the session's outputs until the process exits. maxMessages is --max-messages.
func startStreamMonitor(s *session, maxMessages int64) *streamMonitor {
	m := &streamMonitor{session: s, maxMessages: maxMessages}
	m.killCtx, m.kill = context.WithCancel(context.Background())
	m.terminateCtx, m.terminate = context.WithCancel(m.killCtx)

	// A write to a closed pipe must return EPIPE instead of killing the process while it has deliveries in flight.
	// signal.Ignore would do that too, but child processes would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s.stdout.onFailure = m.abort
	s.stderr.onFailure = m.abort
	if s.stdout.isPipe() {
		go m.watchPipeReader()
	}
	return m
}

// watchPipeReader stops the command when the reader of standard output exits, even if there is nothing to write.
func (m *streamMonitor) watchPipeReader() {
	if !pollHangup(m.session.stdout.file, true) {
		return
	}
	m.readerExited.Store(true)
	m.session.cancel()
	time.Sleep(exitGracePeriod)
	// Ctrl-C also ends the other programs of a pipeline, and must still let running commands finish.
	if m.session.signalCtx.Err() == nil {
		m.terminate()
	}
}

// handleSignals handles SIGHUP and the second SIGINT or SIGTERM. By default they would kill the process, and each
// delivery in flight would count as a failed attempt.
func (m *streamMonitor) handleSignals() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		if <-signals == syscall.SIGHUP {
			m.abort(errInterrupted)
		}
		<-signals
		signal.Stop(signals)
		m.stop(errInterrupted)
		m.kill()
		time.Sleep(forcedExitTimeout)
		os.Exit(exitInterrupted)
	}()
}

// stop starts a shutdown that lets running commands finish. The first err becomes the command's result.
func (m *streamMonitor) stop(err error) {
	m.firstErr.CompareAndSwap(nil, &err)
	m.session.cancel()
}

// abort is like stop, but terminates running commands after exitGracePeriod.
func (m *streamMonitor) abort(err error) {
	m.stop(err)
	time.AfterFunc(exitGracePeriod, m.terminate)
}

// getResult returns the command's error. streamErr is the error with which the client's stream ended.
func (m *streamMonitor) getResult(streamErr error) error {
	if err := m.firstErr.Load(); err != nil {
		return *err
	}
	completed := m.maxMessages > 0 && m.processedCount.Load() >= m.maxMessages
	if streamErr == nil && m.readerExited.Load() && !completed && m.session.signalCtx.Err() == nil {
		return syscall.EPIPE
	}
	return streamErr
}
