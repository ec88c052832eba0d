package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/client"
)

// The exit codes, which docs/cli.md lists.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitNotFound    = 4
	exitFull        = 5
	exitDenied      = 6
	exitInterrupted = 128 + int(syscall.SIGINT)
	exitClosedPipe  = 128 + int(syscall.SIGPIPE)
)

var errInterrupted = errors.New("interrupted")

// usageError is an invalid argument or invalid input that a running command detected.
type usageError struct{ error }

func newUsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// newNotFoundError returns an error that lists each of names, such as `no dead letter with id "a", "b"`, or nil if
// names is empty.
func newNotFoundError(description string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%q", name)
	}
	return fmt.Errorf("%w: %s %s", client.ErrNotFound, description, strings.Join(quoted, ", "))
}

// runError is an error that a command's RunE returned. Every other error comes from parsing the command line.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

// wrapRunErrors wraps the errors of cmd and of all its subcommands in runError.
func wrapRunErrors(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil {
				return runError{err}
			}
			return nil
		}
	}
	for _, child := range cmd.Commands() {
		wrapRunErrors(child)
	}
}

// reportError prints err to stderr and returns the exit code.
func reportError(stderr io.Writer, cmd *cobra.Command, err error) int {
	code := getExitCode(err)
	if code == exitClosedPipe {
		return code // By Unix convention a closed pipe is not reported.
	}
	text := "leat: " + strings.TrimSpace(err.Error())
	if !errors.As(err, new(runError)) {
		text += fmt.Sprintf("\nUsage: %s (see --help)", cmd.UseLine())
	}
	for line := range strings.SplitSeq(text, "\n") {
		_, _ = fmt.Fprintln(stderr, escapeText(strings.ReplaceAll(line, "\t", "  ")))
	}
	return code
}

var exitCodesByStatus = map[codes.Code]int{
	codes.InvalidArgument:    exitUsage,
	codes.FailedPrecondition: exitUsage,
	codes.Canceled:           exitInterrupted,
	codes.Unavailable:        exitUnavailable,
	codes.DeadlineExceeded:   exitUnavailable,
	codes.NotFound:           exitNotFound,
	codes.ResourceExhausted:  exitFull,
	codes.Unauthenticated:    exitDenied,
	codes.PermissionDenied:   exitDenied,
}

func getExitCode(err error) int {
	switch {
	case !errors.As(err, new(runError)), errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, errInterrupted), errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, client.ErrFull):
		return exitFull
	}
	if code, ok := exitCodesByStatus[status.Code(err)]; ok {
		return code
	}
	switch {
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		return exitUnavailable
	case errors.Is(err, client.ErrNotFound):
		return exitNotFound
	case errors.Is(err, syscall.EPIPE):
		return exitClosedPipe
	default:
		return exitFailed
	}
}
