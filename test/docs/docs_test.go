// Package docs_test runs the commands in the documentation. It may import gen, leattest and testutil.
package docs_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/leattest"
)

const repositoryRoot = "../.."

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	// A command continues on the indented lines that follow it.
	grpcurlCommand = regexp.MustCompile(`(?m)^(bin/)?grpcurl .*(\n[ \t].*)*`)
	leatCommand    = regexp.MustCompile(`(?m)^(.* \| )?leat .*(\n[ \t].*)*`)
	defaultAddr    = regexp.MustCompile(`(127\.0\.0\.1|localhost):7450`)
	// Each placeholder is replaced by the last matching value in the output of earlier commands.
	placeholders = map[string]*regexp.Regexp{
		`"TOKEN"`: regexp.MustCompile(`(?s).*"ackToken": (".*?")`),
		`"ID"`:    regexp.MustCompile(`(?s).*"id": (".*?")`),
	}
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repositoryRoot, path))
	require.NoError(t, err)
	return string(text)
}

func buildGrpcurl(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(repositoryRoot, "bin", "grpcurl")); err == nil {
		return
	}
	output, err := exec.Command("make", "-C", repositoryRoot, "bin/grpcurl").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// runPage runs the matching commands of the page's sh blocks in order against one broker, and returns them. A json
// or text block after an sh block is the expected output: each line without an ellipsis must occur.
func runPage(t *testing.T, path string, commands *regexp.Regexp) (executed string) {
	t.Helper()
	addr, dir := leattest.Start(t).Addr, t.TempDir()
	bin, err := filepath.Abs(filepath.Join(repositoryRoot, "bin"))
	require.NoError(t, err)
	searchPath := strings.Join([]string{filepath.Dir(brokertest.BuildBinary(t)), bin, os.Getenv("PATH")},
		string(os.PathListSeparator))
	var allOutput, blockOutput string
	for _, block := range codeBlock.FindAllStringSubmatch(readFile(t, path), -1) {
		if (block[1] == "json" || block[1] == "text") && blockOutput != "" {
			assertOutputContains(t, block[2], blockOutput)
		}
		blockOutput = ""
		if block[1] != "sh" {
			continue
		}
		for _, command := range commands.FindAllString(block[2], -1) {
			executed += command + "\n"
			script := defaultAddr.ReplaceAllString(strings.TrimPrefix(command, "bin/"), addr)
			for placeholder, pattern := range placeholders {
				if found := pattern.FindStringSubmatch(allOutput); found != nil {
					script = strings.ReplaceAll(script, placeholder, found[1])
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", script)
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "PATH="+searchPath, "LEAT_ADDR="+addr)
			cmd.WaitDelay = time.Second
			output, err := cmd.CombinedOutput()
			cancel()
			require.NoError(t, err, "%s\n%s", script, output)
			allOutput += string(output)
			blockOutput += string(output)
		}
	}
	assert.NotEmpty(t, executed, "%s contains no commands", path)
	return executed
}

func assertOutputContains(t *testing.T, expected, actual string) {
	t.Helper()
	for line := range strings.Lines(expected) {
		if !strings.Contains(line, "…") {
			assert.Contains(t, collapseWhitespace(actual), strings.TrimSuffix(collapseWhitespace(line), ","))
		}
	}
}

func collapseWhitespace(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestGrpcurlGuideSucceedsAndCallsEveryRPC(t *testing.T) {
	buildGrpcurl(t)
	t.Parallel()
	executed := runPage(t, "docs/grpcurl.md", grpcurlCommand)
	services := []grpc.ServiceDesc{leatv1.BrokerService_ServiceDesc, leatv1.AdminService_ServiceDesc}
	for _, service := range services {
		var names []string
		for _, method := range service.Methods {
			names = append(names, method.MethodName)
		}
		for _, stream := range service.Streams {
			names = append(names, stream.StreamName)
		}
		for _, name := range names {
			assert.Contains(t, executed, service.ServiceName+"/"+name+"\n", "no command calls %s", name)
		}
	}
}

func TestReadmeGrpcurlCommandsSucceed(t *testing.T) {
	buildGrpcurl(t)
	t.Parallel()
	runPage(t, "README.md", grpcurlCommand)
}

func TestCLIGuideCommandsSucceed(t *testing.T) {
	t.Parallel()
	runPage(t, "docs/cli.md", leatCommand)
}

func TestGoClientGuideCodeMatchesExamples(t *testing.T) {
	t.Parallel()
	examples := collapseWhitespace(readFile(t, "client/example_test.go") + readFile(t, "client/leattest_test.go"))
	for _, block := range codeBlock.FindAllStringSubmatch(readFile(t, "docs/go-client.md"), -1) {
		if block[1] == "go" {
			isExample := strings.Contains(examples, collapseWhitespace(block[2]))
			assert.True(t, isExample, "no example contains this code:\n%s", block[2])
		}
	}
}
