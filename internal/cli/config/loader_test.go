package config

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/server"
)

func loadConfig(t *testing.T, logs io.Writer, content string, environ []string, args ...string) (server.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "leat.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	loader := NewLoader(flags)
	require.NoError(t, flags.Parse(args))
	config, err := loader.Load(append(environ, "LEAT_CONFIG="+path), logs)
	config.Logger = nil
	return config, err
}

func mustLoadConfig(t *testing.T, content string, environ []string, args ...string) server.Config {
	t.Helper()
	config, err := loadConfig(t, io.Discard, content, environ, args...)
	require.NoError(t, err)
	return config
}

func assertProtoEqual(t *testing.T, expected, actual proto.Message) {
	t.Helper()
	assert.True(t, proto.Equal(expected, actual), "expected %v, got %v", expected, actual)
}

func TestLoadPrefersFlagToVariableToFile(t *testing.T) {
	const content = `
namespace: file
data_dir: file
max-memory: 64MiB
listen: [file]
classic-channels: [a, b]
auto-create: false
http-listen: ''
max-topics:
`
	environ := []string{"LEAT_NAMESPACE=variable", "LEAT_DATA_DIR=variable", "LEAT_LISTEN=a,b", "LEAT_MAX_MEMORY="}
	expected := server.DefaultConfig()
	expected.Namespace = "flag"
	expected.DataDir = "variable"
	expected.Listen = []string{"a", "b"}
	expected.MaxMemory = 64 << 20
	expected.ClassicChannels = []string{"a", "b"}
	expected.AutoCreate = false
	expected.HTTPListen = ""
	assert.Equal(t, expected, mustLoadConfig(t, content, environ, "--namespace", "flag"))
}

func TestLoadAcceptsEquivalentFileFormats(t *testing.T) {
	expected := mustLoadConfig(t, "", nil, "--namespace", "007")
	for _, content := range []string{
		"namespace: 007", "\ufeffnamespace: 007\r\n", "# note\n---\nnamespace: '007'\n---\n", `{"namespace": "007"}`,
	} {
		assert.Equal(t, expected, mustLoadConfig(t, content, nil), "%q", content)
	}
}

func TestLoadAcceptsCommonValueFormats(t *testing.T) {
	const content = "drain-timeout: 2 min\nconsole: no\nmax-groups: 010\n" +
		"topics: [{name: t, history: 7d, max_messages: 1_000, groups: [{name: g, ignore_keys: yes}]}]"
	config := mustLoadConfig(t, content, []string{"LEAT_AUTO_CREATE=Off"})
	assert.Equal(t, 2*time.Minute, config.DrainTimeout)
	assert.False(t, config.Console)
	assert.False(t, config.AutoCreate)
	assert.Equal(t, 10, config.MaxGroups)
	expected := &leatv1.TopicConfig{History: durationpb.New(7 * 24 * time.Hour), MaxMessages: new(int64(1000))}
	assertProtoEqual(t, expected, config.Topics[0].Config)
	assert.True(t, config.Topics[0].Groups[0].Config.GetIgnoreKeys())
}

func TestLoadErrorNamesSettingAndHidesSecrets(t *testing.T) {
	for content, expected := range map[string]string{
		"namespace: a\ndurabilty: safe":            `line 2: "durabilty": unknown setting`,
		"drain-timeout: 30":                        `"drain-timeout": expected a duration .*, got "30"`,
		"max-memory: 1,5GiB":                       `"max-memory": expected a size .*, got "1,5GiB"`,
		"auto-create: maybe":                       `"auto-create": expected true or false, got "maybe"`,
		"log-level: loud":                          `line 1: "log-level"`,
		"log-format: xml":                          `log-format must be text or json, got "xml"`,
		"redis: [s3cret]":                          `"redis": expected a single value`,
		"data-dir: a\ndata_dir: b":                 `line 2: "data_dir": duplicate key`,
		"redis: a\nredis: s3cret":                  `"redis" already defined`,
		"redis: a\n---\nnamespace: b":              "more than one YAML document",
		"topics:\n\t- name: a":                     "not tabs",
		"redis:\u00a0s3cret\nnamespace: a":         "line 1 has a no-break space",
		"redis:s3cret":                             "key: value",
		"tokens: [s3cret]":                         `"tokens": expected a mapping`,
		"tokens: [{name: a, secret:s3cret}]":       `"secret": unknown key: a token has`,
		"tokens: [{name: a, secret: *s3cret}]":     "quotes",
		"tokens: [{name: a, secret: !s3cret }]":    "quotes",
		"rules: [{callers: a, publsh: b}]":         `"publsh": unknown key: a rule has`,
		"topics: {orders: {}}":                     `"topics": expected a list`,
		"topics:\n- name: a\n  max_byte: 1":        `line 3: "max_byte": unknown field`,
		"topics: [{name: a, layout: flat}]":        `expected one of packed, plain, got "flat"`,
		"topics: [{name: a, layout: 7}]":           `expected one of packed, plain, got "7"`,
		"topics: [{name: a, partitions: 1.5}]":     `expected an integer .*, got "1.5"`,
		"topics: [{groups: [{ack_timeout: 5 M}]}]": `"ack_timeout": expected a duration .*, got "5 M"`,
	} {
		_, err := loadConfig(t, io.Discard, content, nil)
		require.Error(t, err, content)
		assert.Regexp(t, expected, err.Error())
		assert.NotContains(t, err.Error(), "s3cret")
	}
	_, err := loadConfig(t, io.Discard, "", []string{"LEAT_MIN_REPLICAS=some"})
	assert.ErrorContains(t, err, "LEAT_MIN_REPLICAS")
}

func TestLoadWarnsOnlyAboutUnknownVariables(t *testing.T) {
	var logs bytes.Buffer
	config, err := loadConfig(t, &logs, "", []string{
		"LEAT_ADDR=a:1", "LEAT_TOKEN=x", "LEAT_TEST_REDIS=x", "LEAT_PORT=tcp://a:1", "LEAT_PORT_7450_TCP_ADDR=a",
		"LEAT_SERVICE_HOST=a", "LEAT_SERVICE_PORT_GRPC=1", "LEAT_REDIS_PORT=tcp://a:1", "LEAT_DURABILTY=relaxed",
	})
	require.NoError(t, err)
	assert.Equal(t, server.DefaultConfig(), config)
	assert.Equal(t, 1, strings.Count(logs.String(), "\n"), logs.String())
	assert.Contains(t, logs.String(), "LEAT_DURABILTY")
}

func TestLoadResolvesYAMLMergeKeys(t *testing.T) {
	const content = "topics: [{name: t, groups: [&a {name: a, ignoreKeys: true, min_backoff: 0}, {<<: *a, name: b}]}]"
	group := mustLoadConfig(t, content, nil).Topics[0].Groups[1]
	assert.Equal(t, "b", group.Name)
	assertProtoEqual(t, &leatv1.GroupConfig{IgnoreKeys: new(true), MinBackoff: durationpb.New(0)}, group.Config)
}

func readDocsPage(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", name))
	require.NoError(t, err)
	return string(content)
}

// loadDocsExample loads the first YAML block of a page in docs/.
func loadDocsExample(t *testing.T, name string) server.Config {
	t.Helper()
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readDocsPage(t, name))
	return mustLoadConfig(t, block[1], nil)
}

func TestNewLoaderDefinesDocumentedSettingsAndDefaults(t *testing.T) {
	settingRow := regexp.MustCompile("(?m)^\\| `([a-z][a-z-]*)` \\| (?:`(.*?)` )?\\|")
	documented := map[string]string{}
	for _, row := range settingRow.FindAllStringSubmatch(readDocsPage(t, "configuration.md"), -1) {
		documented[row[1]] = row[2]
	}
	defined := map[string]string{}
	NewLoader(pflag.NewFlagSet("test", pflag.ContinueOnError)).flags.VisitAll(func(flag *pflag.Flag) {
		defined[flag.Name] = strings.Trim(flag.DefValue, "[]")
	})
	assert.Equal(t, defined, documented, "docs/configuration.md must list each setting with its default")
}

func TestLoadReadsDocumentedTopics(t *testing.T) {
	topics := loadDocsExample(t, "configuration.md").Topics
	orders, clicks := topics[0], topics[1]
	billing, audit := orders.Groups[0], orders.Groups[1]
	assert.Equal(t, "orders", orders.Name)
	assertProtoEqual(t, &leatv1.TopicConfig{
		Partitions: new(int32(4)), MaxBytes: new(int64(512 << 20)), History: durationpb.New(time.Hour),
	}, orders.Config)
	assertProtoEqual(t, &leatv1.GroupConfig{
		AckTimeout: durationpb.New(5 * time.Minute), MaxAttempts: new(int32(20)),
	}, billing.Config)
	assert.Equal(t, "audit", audit.Name)
	assert.Equal(t, leatv1.Start_START_LATEST, audit.Start)
	assertProtoEqual(t, &leatv1.GroupConfig{Filter: new(`attributes["region"] == "eu"`)}, audit.Config)
	assertProtoEqual(t, &leatv1.TopicConfig{WhenFull: leatv1.WhenFull_WHEN_FULL_DROP_OLDEST.Enum()}, clicks.Config)
}

func TestLoadReadsDocumentedSecuritySettings(t *testing.T) {
	expected := server.Security{
		TLSCert: "/etc/leat/tls.crt", TLSKey: "/etc/leat/tls.key", TLSClientCA: "/etc/leat/clients.crt",
		JWTIssuer: "https://login.example.org", JWTAudience: "leat",
		Limits: server.Limits{MaxStreams: 100},
		Tokens: []server.Token{
			{Name: "operator", File: "/run/secrets/operator"},
			{Name: "prometheus", File: "/run/secrets/prometheus"},
		},
		Rules: []server.Rule{
			{Callers: []string{"token:operator"}, Admin: []string{"*"}},
			{Callers: []string{"token:prometheus"}, Inspect: []string{"*"}},
			{
				Callers: []string{"cert:spiffe://example.org/ns/shop/*"},
				Publish: []string{"orders", "shop.*"},
				Limits:  server.Limits{PublishRate: 5000},
			},
			{Callers: []string{"jwt:billing"}, Subscribe: []string{"orders"}},
		},
	}
	assert.Equal(t, expected, loadDocsExample(t, "security.md").Security)
}
