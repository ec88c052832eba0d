//go:build !unix

package cli

import "os"

// pollHangup returns false: on this platform only a failed write detects a closed pipe.
func pollHangup(*os.File, bool) bool { return false }
