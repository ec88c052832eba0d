package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// unknownTotal as the total of startProgress displays a spinner instead of a bar.
const unknownTotal = -1

// startProgress returns a progress bar that is displayed only if standard error is a terminal. finish removes it.
func (s *session) startProgress(title string, total int64, options ...progressbar.Option,
) (bar *progressbar.ProgressBar, finish func()) {
	writer := io.Discard
	if s.stderr.terminal {
		writer = s.stderr
	}
	bar = progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(writer),
		progressbar.OptionSetDescription(title),
		progressbar.OptionSetWidth(24),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)...)
	return bar, func() { _ = bar.Finish() }
}
