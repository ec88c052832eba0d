package driver

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

// Programs uses leat through two command lines, which run in the repository root with the broker's address
// in LEAT_ADDR. The measured times include their startup.
type Programs struct {
	Producer []string // takes a topic, and publishes each line of its input
	Worker   []string // takes a topic and a group, and prints one line per message
}

// Open starts leat. Spec.PublisherCount must be 1.
func (p Programs) Open(ctx context.Context, env *environment.Environment) (*Driver, error) {
	stub, err := startLeatWithTopics(ctx, env, nil)
	if err != nil {
		return nil, err
	}
	inputFile, err := os.Create(filepath.Join(env.DataDirectory, "input"))
	if err != nil {
		return nil, err
	}
	env.AddCloser(inputFile)
	var lines []byte
	writeInput := func(_ context.Context, _, _ int, batch []load.Message) error {
		lines = lines[:0]
		for _, message := range batch {
			lines = append(append(lines, message.Data...), '\n')
		}
		return discardResult(inputFile.Write(lines))
	}
	runProducer := func(ctx context.Context) error {
		if _, err := inputFile.Seek(0, io.SeekStart); err != nil {
			return err
		}
		cmd := newCommand(ctx, env, p.Producer, formatTopicName(0))
		cmd.Stdin = inputFile
		return wrapCommandError(cmd, cmd.Run())
	}
	startWorker := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		cmd := newCommand(ctx, env, p.Worker, formatTopicName(slot.TopicIndex), formatGroupName(slot.GroupIndex))
		output, err := cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		return func() error {
			scanner := bufio.NewScanner(bufio.NewReaderSize(output, 1<<16))
			for scanner.Scan() {
				slot.Checker.CheckDelivery(load.Delivery{Data: scanner.Bytes()})
			}
			return wrapCommandError(cmd, cmd.Wait())
		}, cmd.Start()
	}
	return &Driver{
		Publish:          writeInput,
		Flush:            runProducer,
		PublishesOnFlush: true,
		Subscribe:        startWorker,
		IsSettled:        stub.isFirstGroupSettled,
	}, nil
}

// NewExampleOpener uses the producer and the worker in a subdirectory of examples/. An empty interpreter
// selects the Python that scripts/prepare-examples installs.
func NewExampleOpener(interpreter, directory, extension string) OpenFunc {
	return func(ctx context.Context, env *environment.Environment) (*Driver, error) {
		prepare := exec.CommandContext(ctx, filepath.Join(env.RepositoryRoot, "scripts", "prepare-examples"))
		prepare.Dir = env.RepositoryRoot
		prepare.Stderr = &bytes.Buffer{}
		pythonPath, err := prepare.Output()
		if err != nil {
			return nil, wrapCommandError(prepare, err)
		}
		executable := cmp.Or(interpreter, strings.TrimSpace(string(pythonPath)))
		return Programs{
			Producer: []string{executable, filepath.Join("examples", directory, "producer"+extension)},
			Worker:   []string{executable, filepath.Join("examples", directory, "worker"+extension)},
		}.Open(ctx, env)
	}
}

// newCommand prepares commandLine followed by extraArgs. The program name "leat" means the binary under test.
func newCommand(
	ctx context.Context, env *environment.Environment, commandLine []string, extraArgs ...string,
) *exec.Cmd {
	executable := commandLine[0]
	if executable == "leat" {
		executable = env.LeatPath
	}
	cmd := exec.CommandContext(ctx, executable, commandLine[1:]...)
	cmd.Args = append(cmd.Args, extraArgs...)
	cmd.Dir = env.RepositoryRoot
	cmd.Env = append(os.Environ(), "LEAT_ADDR="+env.Broker.Addr)
	cmd.Stderr = &bytes.Buffer{}
	return cmd
}

// wrapCommandError adds the command line and the standard error of cmd to err, unless err is nil.
func wrapCommandError(cmd *exec.Cmd, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, cmd.Stderr)
	}
	return nil
}
