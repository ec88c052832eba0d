// Package deploy_test checks the files of this directory against the broker's settings and a running broker.
package deploy_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/leatmq/leat/internal/cli/config"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/certtest"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// createShortTempDir returns a temporary directory whose path is short enough for a Unix socket.
func createShortTempDir(t *testing.T) string {
	t.Helper()
	directory, err := os.MkdirTemp("", "leat")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	return directory
}

// loadImageConfig returns the settings of the image when it runs with args and the additional variables of environ.
func loadImageConfig(t *testing.T, args []string, environ ...string) server.Config {
	t.Helper()
	imageEnviron := regexp.MustCompile(`LEAT_\w+=\S+`).FindAllString(readFile(t, "Dockerfile"), -1)
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	loader := config.NewLoader(flags)
	require.NoError(t, flags.Parse(args))
	var warnings strings.Builder
	// The first occurrence of a variable takes precedence.
	loaded, err := loader.Load(append(environ, imageEnviron...), &warnings)
	require.NoError(t, err)
	_, err = server.New(loaded)
	require.NoError(t, err)
	require.Empty(t, warnings.String())
	return loaded
}

// deployment is the broker that a Kubernetes manifest or the Compose file describes.
type deployment struct {
	config        server.Config
	gracePeriod   time.Duration
	probeCommands [][]string
}

type probe struct {
	Exec struct{ Command []string }
}

type container struct {
	Name           string
	Args           []string
	StartupProbe   *probe `yaml:"startupProbe"`
	LivenessProbe  *probe `yaml:"livenessProbe"`
	ReadinessProbe *probe `yaml:"readinessProbe"`
}

type kubernetesObject struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				GracePeriodSeconds int         `yaml:"terminationGracePeriodSeconds"`
				InitContainers     []container `yaml:"initContainers"`
				Containers         []container
			}
		}
	}
}

// loadManifest reads a Kubernetes manifest, with the pod's volumes mapped to a temporary directory.
func loadManifest(t *testing.T, path string) deployment {
	t.Helper()
	root := createShortTempDir(t) + "/"
	manifest := strings.NewReplacer("/run/secrets/", root, "/etc/leat/", root, "/run/leat/", root).
		Replace(readFile(t, path))
	writeFile(t, root+"redis/url", "redis://redis:6379")
	for _, name := range []string{"apps", "operators", "prometheus"} {
		writeFile(t, root+"tokens/"+name, strings.Repeat(name, 8))
	}

	var result deployment
	var broker container
	decoder := yaml.NewDecoder(strings.NewReader(manifest))
	for {
		var object kubernetesObject
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if object.Data != nil {
			writeFile(t, root+"leat.yaml", object.Data["leat.yaml"])
		}
		pod := object.Spec.Template.Spec
		for _, candidate := range slices.Concat(pod.InitContainers, pod.Containers) {
			if candidate.Name == "leat" {
				broker = candidate
				result.gracePeriod = time.Duration(pod.GracePeriodSeconds) * time.Second
			}
		}
	}
	for _, probe := range []*probe{broker.StartupProbe, broker.LivenessProbe, broker.ReadinessProbe} {
		if probe != nil {
			result.probeCommands = append(result.probeCommands, probe.Exec.Command)
		}
	}
	result.config = loadImageConfig(t, broker.Args)
	return result
}

type composeService struct {
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

// loadCompose reads the Compose file, with the container's /tmp mapped to a temporary directory.
func loadCompose(t *testing.T) (deployment, map[string]composeService) {
	t.Helper()
	var compose struct{ Services map[string]composeService }
	content := strings.ReplaceAll(readFile(t, "compose.yaml"), "/tmp/", createShortTempDir(t)+"/")
	require.NoError(t, yaml.Unmarshal([]byte(content), &compose))
	broker := compose.Services["leat"]
	var environ []string
	for name, value := range broker.Environment {
		environ = append(environ, name+"="+value)
	}
	require.Equal(t, "CMD", broker.Healthcheck.Test[0])
	return deployment{
		config:        loadImageConfig(t, nil, environ...),
		probeCommands: [][]string{broker.Healthcheck.Test[1:]},
	}, compose.Services
}

func TestServiceManifestEnablesAuthenticationAndAllowsDrain(t *testing.T) {
	service := loadManifest(t, "kubernetes/service.yaml")
	assert.Len(t, service.config.Security.Tokens, 3)
	assert.NotEmpty(t, service.config.RedisFile)
	assert.GreaterOrEqual(t, service.gracePeriod, service.config.DrainTimeout+10*time.Second)
}

func TestSidecarManifestExposesOnlyBrokerMetrics(t *testing.T) {
	sidecar := loadManifest(t, "kubernetes/sidecar.yaml").config
	assert.Equal(t, []string{"127.0.0.1:7450"}, slices.DeleteFunc(sidecar.Listen, isUnixAddress))
	assert.True(t, sidecar.AllowAnonymous)
	assert.False(t, sidecar.Console)
	assert.Equal(t, server.MetricsBroker, sidecar.Metrics)
}

func isUnixAddress(address string) bool { return strings.HasPrefix(address, "unix:") }

func TestComposePublishesPortsOnLoopbackOnly(t *testing.T) {
	broker, services := loadCompose(t)
	assert.True(t, broker.config.AllowAnonymous)
	assert.Contains(t, broker.config.HTTPHosts, "leat")
	for name, service := range services {
		for _, port := range service.Ports {
			assert.Regexp(t, `^127\.0\.0\.1:`, port, name)
		}
	}
}

func TestProbesSucceedWithAndWithoutTLS(t *testing.T) {
	certificate := certtest.NewAuthority().IssueLoopback("broker")
	tlsSecurity := server.Security{
		TLSCert: writeFile(t, filepath.Join(t.TempDir(), "cert.pem"), string(certificate.CertPEM)),
		TLSKey:  writeFile(t, filepath.Join(t.TempDir(), "key.pem"), string(certificate.KeyPEM)),
		Tokens:  []server.Token{{Name: "apps", Secret: strings.Repeat("secret", 4)}},
		Rules:   []server.Rule{{Callers: []string{"token:apps"}, Publish: []string{"*"}}},
	}
	compose, _ := loadCompose(t)
	deployments := map[string]deployment{
		"service": loadManifest(t, "kubernetes/service.yaml"),
		"sidecar": loadManifest(t, "kubernetes/sidecar.yaml"),
		"compose": compose,
	}
	for name, deployed := range deployments {
		for mode, security := range map[string]server.Security{"plaintext": {}, "tls": tlsSecurity} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				socketIndex := slices.IndexFunc(deployed.config.Listen, isUnixAddress)
				require.GreaterOrEqual(t, socketIndex, 0, "listen has no Unix socket")
				leattest.Start(t, func(config *server.Config) {
					config.Listen = append(config.Listen, deployed.config.Listen[socketIndex])
					config.Security = security
				})
				require.NotEmpty(t, deployed.probeCommands)
				for _, command := range deployed.probeCommands {
					require.NotEmpty(t, command, "an httpGet probe has a fixed scheme")
					require.Equal(t, "leat", command[0])
					cmd := exec.CommandContext(t.Context(), brokertest.BuildBinary(t), command[1:]...)
					output, err := cmd.CombinedOutput()
					assert.NoError(t, err, "%s: %s", command, output)
				}
			})
		}
	}
}

func TestEnvoyConfigRaisesStreamLimitDownstreamAndUpstream(t *testing.T) {
	const option = "http2_protocol_options: {max_concurrent_streams: 1000000}"
	listeners, clusters, _ := strings.Cut(readFile(t, "envoy.yaml"), "\n  clusters:\n")
	assert.Contains(t, listeners, option)
	assert.Contains(t, clusters, option)
}
