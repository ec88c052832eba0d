package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/base/secretfile"
	"github.com/leatmq/leat/internal/cli/config"
)

// variableAnnotation is the key of the flag annotation that names the flag's environment variable.
const variableAnnotation = "variable"

func defineConnectionFlags(commandFlags *pflag.FlagSet) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("addr", client.DefaultAddr,
		"the broker's `address`: host:port or unix:///path, or a comma-separated list")
	flags.String("token-file", "", "a `file` that contains a bearer token; or set $LEAT_TOKEN to the token itself")
	flags.Bool("token-plaintext", false, "allow sending the token to another host without TLS")
	flags.Bool("tls", false, "connect over TLS; implied by every other --tls flag")
	flags.String("tls-ca", "", "a PEM `file` of CAs to trust instead of the system's")
	flags.String("tls-client-cert", "", "a PEM `file` with the client certificate")
	flags.String("tls-client-key", "", "a PEM `file` with the private key of --tls-client-cert")
	flags.VisitAll(func(flag *pflag.Flag) {
		name := config.FormatVariableName(flag.Name)
		flag.Usage += " ($" + name + ")"
		flag.Annotations = map[string][]string{variableAnnotation: {name}}
	})
	commandFlags.AddFlagSet(flags)
}

// applyEnvironment sets the connection flags that the command line did not set from their environment variables.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, name := range flag.Annotations[variableAnnotation] {
			value := os.Getenv(name)
			if value == "" || flag.Changed {
				continue
			}
			if setErr := config.SetFlag(flag, value); setErr != nil {
				err = newUsageError("%s: %w", name, setErr)
			}
		}
	})
	return err
}

// connectClient returns a client that is configured by the connection flags and by options.
func connectClient(flags *pflag.FlagSet, options ...client.Option) (*client.Client, error) {
	if err := applyEnvironment(flags); err != nil {
		return nil, err
	}
	getFlag := func(name string) string { return flags.Lookup(name).Value.String() }

	if path := getFlag("token-file"); path != "" {
		if _, err := secretfile.Read(path); err != nil {
			return nil, newUsageError("--token-file: %w", err)
		}
		// The file is read for each RPC, because platforms replace it before the token expires.
		readToken := func(context.Context) (string, error) { return secretfile.Read(path) }
		options = append(options, client.WithTokenSource(readToken))
	} else if token := strings.TrimSpace(os.Getenv("LEAT_TOKEN")); token != "" {
		options = append(options, client.WithToken(token))
	}
	if getFlag("token-plaintext") == "true" {
		options = append(options, client.WithPlaintextToken())
	}
	caPath, certPath, keyPath := getFlag("tls-ca"), getFlag("tls-client-cert"), getFlag("tls-client-key")
	if getFlag("tls") == "true" || caPath != "" || certPath != "" || keyPath != "" {
		tlsConfig, err := loadTLSConfig(caPath, certPath, keyPath)
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithTLS(tlsConfig))
	}
	return client.Connect(getFlag("addr"), options...)
}

func loadTLSConfig(caPath, certPath, keyPath string) (*tls.Config, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if caPath != "" {
		caPEM, err := secretfile.ReadAll(caPath)
		if err != nil {
			return nil, newUsageError("--tls-ca: %w", err)
		}
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM(caPEM) {
			return nil, newUsageError("--tls-ca: %s contains no PEM certificate", caPath)
		}
	}
	if (certPath == "") != (keyPath == "") {
		return nil, newUsageError("--tls-client-cert and --tls-client-key must be set together")
	}
	if certPath != "" {
		certificate, err := loadKeyPair(certPath, keyPath)
		if err != nil {
			return nil, newUsageError("--tls-client-cert and --tls-client-key: %w", err)
		}
		tlsConfig.Certificates = []tls.Certificate{certificate}
	}
	return tlsConfig, nil
}

// loadKeyPair is tls.LoadX509KeyPair for files that may have a byte-order mark.
func loadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	certPEM, err := secretfile.ReadAll(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	keyPEM, err := secretfile.ReadAll(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}
