// Command leat is the broker and its command-line client. It imports only internal/cli.
package main

import (
	"os"

	"github.com/leatmq/leat/internal/cli"
)

func main() { os.Exit(cli.Main()) }
