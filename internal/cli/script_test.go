//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/certtest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// TestScripts runs each file of testdata/script against a separate broker.
func TestScripts(t *testing.T) {
	t.Parallel()
	binaryDirectory := filepath.Dir(brokertest.BuildBinary(t))
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", binaryDirectory+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("TZ", "UTC")
			var options []func(*server.Config)
			if _, err := os.Stat(filepath.Join(env.WorkDir, "token")); err == nil {
				options = append(options, enableSecurity(t, env.WorkDir))
			}
			env.Setenv("LEAT_ADDR", leattest.Start(t, options...).Addr)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"expect-exit":     expectExitCode,
			"capture-line":    captureFirstLine,
			"wait-for-output": waitForMatchingOutput,
		},
	})
}

// enableSecurity returns an option that enables TLS and authentication, for a script that has a file named token.
// It writes ca.pem, cert.pem and key.pem to directory.
func enableSecurity(t *testing.T, directory string) func(*server.Config) {
	t.Helper()
	authority := certtest.NewAuthority()
	certificate := authority.IssueLoopback("tester")
	getPath := func(name string) string { return filepath.Join(directory, name) }
	for name, content := range map[string][]byte{
		"ca.pem": authority.CertPEM, "cert.pem": certificate.CertPEM, "key.pem": certificate.KeyPEM,
	} {
		assert.NoError(t, os.WriteFile(getPath(name), content, 0o600))
	}
	return func(config *server.Config) {
		config.Security = server.Security{
			TLSCert: getPath("cert.pem"), TLSKey: getPath("key.pem"), TLSClientCA: getPath("ca.pem"),
			Tokens: []server.Token{{Name: "shop", File: getPath("token")}},
			Rules: []server.Rule{
				{Callers: []string{"token:shop"}, Publish: []string{"*"}},
				{Callers: []string{"cert:*"}, Admin: []string{"*"}},
			},
		}
	}
}

// expectExitCode implements "expect-exit CODE PROGRAM ARG...": the program must fail with CODE.
func expectExitCode(script *testscript.TestScript, _ bool, args []string) {
	if err := script.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		script.Fatalf("expected exit status %s, got %v", args[0], err)
	}
}

// captureFirstLine implements "capture-line NAME": it sets a variable to the first line of the last standard output.
func captureFirstLine(script *testscript.TestScript, _ bool, args []string) {
	line, _, _ := strings.Cut(script.ReadFile("stdout"), "\n")
	script.Setenv(args[0], line)
}

// waitForMatchingOutput implements "wait-for-output PATTERN PROGRAM ARG...": it reruns the program until its standard
// output matches PATTERN.
func waitForMatchingOutput(script *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	matched := wait.Poll(wait.Timeout, func() bool {
		return script.Exec(args[1], args[2:]...) == nil && pattern.MatchString(script.ReadFile("stdout"))
	})
	if !matched {
		script.Fatalf("timed out waiting for output that matches %s", pattern)
	}
}
