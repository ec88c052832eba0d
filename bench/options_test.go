package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParseOptionsRejectsInvalidArguments(t *testing.T) {
	for commandLine, expectedError := range map[string]string{
		"batch":                      `unexpected argument "batch"`,
		"-scale 0":                   "-scale must be greater than 0, got 0",
		"-runs -1":                   "-runs must be at least 0, got -1",
		"-save -scale 2":             "-save cannot be combined",
		"-baseline leat -save":       "-baseline cannot be combined",
		"-baseline leat -peers leat": "-baseline cannot be combined",
		"-baseline missing":          "-baseline must be an executable file",
	} {
		_, err := parseOptions(strings.Fields(commandLine), io.Discard)
		assert.ErrorContains(t, err, expectedError, commandLine)
	}
}
