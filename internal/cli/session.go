package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/leatmq/leat/client"
)

// pingTimeout is the maximum wait for the broker's response to the health check that precedes each command.
const pingTimeout = 10 * time.Second

// session is the state of one run of a command that calls a broker.
type session struct {
	// signalCtx is canceled by the first SIGINT or SIGTERM. ctx is canceled by that signal or by cancel.
	signalCtx, ctx context.Context
	cancel         context.CancelFunc

	args       []string
	flags      *pflag.FlagSet
	jsonOutput bool

	client *client.Client
	admin  client.Admin
	// lastConn is the connection of the latest successful RPC, or nil if the broker has never responded.
	lastConn atomic.Pointer[grpc.ClientConn]

	stdin          *os.File
	stdout, stderr *output
}

func newSession(cmd *cobra.Command, args []string) (*session, error) {
	s := &session{signalCtx: cmd.Context(), args: args, flags: cmd.Flags(), stdin: os.Stdin}
	s.ctx, s.cancel = context.WithCancel(s.signalCtx)
	s.stdout = newOutput(s.ctx, os.Stdout)
	s.stderr = newOutput(s.ctx, os.Stderr)
	s.jsonOutput, _ = s.flags.GetBool("json")

	var err error
	s.client, err = connectClient(s.flags,
		client.WithLogger(slog.New(slog.NewTextHandler(s.stderr, nil))),
		client.WithDialOptions(grpc.WithChainUnaryInterceptor(s.recordConn)))
	if err != nil {
		s.cancel()
		return nil, err
	}
	s.admin = s.client.Admin()
	return s, nil
}

// recordConn is a grpc.UnaryClientInterceptor that sets lastConn.
func (s *session) recordConn(ctx context.Context, method string, request, response any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, response, conn, options...)
	if err == nil {
		s.lastConn.Store(conn)
	}
	return err
}

// checkBrokerReady fails fast if no broker is ready. Without it the client would retry until one is.
func (s *session) checkBrokerReady() error {
	ctx, cancel := context.WithTimeout(s.ctx, pingTimeout)
	defer cancel()
	err := s.client.Ping(ctx)
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return errInterrupted
	default:
		return fmt.Errorf("no broker is ready at %s: start one with `leat serve`, or set --addr\n%w",
			s.flags.Lookup("addr").Value, err)
	}
}

// close ignores the error of Client.Close, because every command checks the results of its own publishes.
func (s *session) close() {
	_ = s.client.Close()
	s.cancel()
}

// printNotice prints one line to standard error.
func (s *session) printNotice(format string, args ...any) {
	_, _ = fmt.Fprintln(s.stderr, escapeText(fmt.Sprintf(format, args...)))
}

// addYesFlag defines the --yes flag that confirmAction reads.
func addYesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	return cmd
}

// confirmAction prompts before an irreversible action, which format describes, as in "delete topic orders".
func (s *session) confirmAction(format string, args ...any) error {
	if confirmed, _ := s.flags.GetBool("yes"); confirmed {
		return nil
	}
	action := escapeText(fmt.Sprintf(format, args...))
	if !isTerminal(s.stdin) {
		return newUsageError("this would %s: add --yes to confirm", action)
	}
	_, _ = fmt.Fprintf(s.stderr, "This will %s. Continue? [y/N] ", action)
	line, err := readUntilCanceled(s.ctx, func() ([]byte, error) { return bufio.NewReader(s.stdin).ReadBytes('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer := strings.ToLower(strings.TrimSpace(string(line))); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

// readUntilCanceled returns the result of read, or errInterrupted if ctx is canceled first. In that case read
// continues until the process exits, because a read of standard input cannot be interrupted.
func readUntilCanceled(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errInterrupted
	case err := <-done:
		return data, err
	}
}
