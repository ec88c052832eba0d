//go:build unix

package faults

import (
	"context"
	"encoding/gob"
	"io"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
)

// subscriberEnv, if set, makes the test binary run as a subscriber process.
const subscriberEnv = "FAULTS_SUBSCRIBER"

func TestMain(m *testing.M) {
	if os.Getenv(subscriberEnv) != "" {
		log.Fatal(runSubscriber())
	}
	m.Run()
}

// runSubscriber reads a load.Worker from standard input, runs it, and writes its observations to
// standard output. The process exits when standard input closes, so it cannot outlive the test.
func runSubscriber() error {
	var worker load.Worker
	if err := gob.NewDecoder(os.Stdin).Decode(&worker); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	encoder := gob.NewEncoder(os.Stdout)
	return worker.Run(context.Background(), func(observations ...historycheck.Observation) {
		if err := encoder.Encode(observations); err != nil {
			log.Fatal(err)
		}
	})
}

// subscriberProcess is a load.Worker in a child process.
type subscriberProcess struct {
	process *os.Process
	exited  chan struct{}
	// hasInFlight is true from the arrival of a frame until the worker starts to settle it.
	hasInFlight atomic.Bool
}

func startSubscriber(t *testing.T, workload *load.Load, worker load.Worker) *subscriberProcess {
	t.Helper()
	executable, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), executable)
	cmd.Env = append(os.Environ(), subscriberEnv+"=1")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	subscriber := &subscriberProcess{process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(subscriber.exited)
		decoder := gob.NewDecoder(stdout)
		for {
			var observations []historycheck.Observation
			if decoder.Decode(&observations) != nil {
				break
			}
			workload.History.Observe(observations...)
			subscriber.hasInFlight.Store(observations[0].Event == historycheck.Delivered)
		}
		_ = cmd.Wait()
	}()
	t.Cleanup(subscriber.kill)
	require.NoError(t, gob.NewEncoder(stdin).Encode(worker))
	return subscriber
}

func (s *subscriberProcess) sendSignal(signal syscall.Signal) { _ = s.process.Signal(signal) }

// kill sends SIGKILL, and waits until all of the subscriber's observations are in the history.
func (s *subscriberProcess) kill() {
	s.sendSignal(syscall.SIGKILL)
	<-s.exited
}
