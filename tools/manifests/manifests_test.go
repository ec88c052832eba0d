// Package manifests decodes the files of deploy/ strictly into the Go types of the programs that read them.
// It is a separate module because those types import hundreds of packages. It imports nothing of leat.
package manifests

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"
)

const deployDirectory = "../../deploy"

func readDeployFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(deployDirectory, name))
	require.NoError(t, err)
	return content
}

func TestKubernetesManifestsDecodeStrictly(t *testing.T) {
	files, err := os.ReadDir(filepath.Join(deployDirectory, "kubernetes"))
	require.NoError(t, err)
	for _, file := range files {
		for document := range bytes.SplitSeq(readDeployFile(t, "kubernetes/"+file.Name()), []byte("\n---\n")) {
			assert.NoError(t, decodeObject(document), file.Name())
		}
	}
}

func decodeObject(document []byte) error {
	encoded, err := yaml.YAMLToJSONStrict(document)
	if err != nil {
		return err
	}
	var header struct {
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		Spec       jsontext.Value `json:"spec"`
	}
	if err := json.Unmarshal(encoded, &header); err != nil {
		return err
	}
	istioSpecs := map[string]proto.Message{
		"networking.istio.io/v1 VirtualService":   &networking.VirtualService{},
		"networking.istio.io/v1 DestinationRule":  &networking.DestinationRule{},
		"security.istio.io/v1 PeerAuthentication": &security.PeerAuthentication{},
	}
	objects := map[string]any{
		"v1 ConfigMap":                  &corev1.ConfigMap{},
		"v1 Service":                    &corev1.Service{},
		"apps/v1 Deployment":            &appsv1.Deployment{},
		"policy/v1 PodDisruptionBudget": &policyv1.PodDisruptionBudget{},
		"keda.sh/v1alpha1 ScaledObject": &kedav1.ScaledObject{},
	}
	kind := header.APIVersion + " " + header.Kind
	if spec, ok := istioSpecs[kind]; ok {
		return protojson.Unmarshal(header.Spec, spec)
	}
	if object, ok := objects[kind]; ok {
		return yaml.UnmarshalStrict(document, object)
	}
	return fmt.Errorf("no Go type is registered for %s", kind)
}

func TestEnvoyConfigPassesValidation(t *testing.T) {
	encoded, err := yaml.YAMLToJSONStrict(readDeployFile(t, "envoy.yaml"))
	require.NoError(t, err)
	var bootstrap bootstrapv3.Bootstrap
	require.NoError(t, protojson.Unmarshal(encoded, &bootstrap))

	// Validate does not descend into a typed_config, but protorange does.
	var streamLimits []uint32
	err = protorange.Range(bootstrap.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if options, ok := message.Interface().(*corev3.Http2ProtocolOptions); ok {
			streamLimits = append(streamLimits, options.GetMaxConcurrentStreams().GetValue())
		}
		if validator, ok := message.Interface().(interface{ Validate() error }); ok {
			return validator.Validate()
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []uint32{1_000_000, 1_000_000}, streamLimits, "downstream and upstream max_concurrent_streams")
}

func TestDockerfilePassesBuildKitLinter(t *testing.T) {
	parsed, err := parser.Parse(bytes.NewReader(readDeployFile(t, "Dockerfile")))
	require.NoError(t, err)
	reportWarning := func(rule, _, _, message string, _ []parser.Range) { t.Errorf("%s: %s", rule, message) }
	_, _, err = instructions.Parse(parsed.AST, linter.New(&linter.Config{Warn: reportWarning}))
	require.NoError(t, err)
}

func TestDashboardMatchesGrafanaSchema(t *testing.T) {
	var decoded dashboard.Dashboard
	// On success UnmarshalJSONStrict may return a non-nil, empty list of errors.
	if err := decoded.UnmarshalJSONStrict(readDeployFile(t, "grafana/dashboard.json")); err != nil {
		require.Empty(t, err.Error())
	}
}
