package redisconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/leatmq/leat/internal/base/secretfile"
)

// target is a parsed --redis URL.
type target struct {
	addrs               []string // host:port, or the absolute path of a Unix socket
	db                  int
	masterName          string
	credentials         credentials // for the data nodes
	sentinelCredentials credentials
	tls                 *tls.Config
}

type credentials struct{ user, password string }

// getACLUser returns the name of the Redis user that the connections run as.
func (c credentials) getACLUser() string {
	if c.user == "" || c.password == "" {
		return "default"
	}
	return c.user
}

var urlParameters = []string{
	"addr", "db", "master_name", "username", "password",
	"tls_ca_file", "tls_cert_file", "tls_key_file", "tls_server_name",
}

// A password with an unescaped delimiter is parsed as other parts of the URL, so no error in this file quotes the URL.
var errMalformedURL = errors.New("--redis is not a valid URL: write redis://[user:password@]host[:port][/db], " +
	"rediss://… or unix:///path, and percent-encode any / ? # & @ % or space in a password")

func parseURL(raw string) (*target, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Opaque != "" || u.Fragment != "" {
		return nil, errMalformedURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformedURL
	}
	for name := range query {
		if !slices.Contains(urlParameters, name) {
			return nil, fmt.Errorf("--redis has an unknown parameter: use %s, and percent-encode any ? or & in "+
				"a password", strings.Join(urlParameters, ", "))
		}
		if strings.HasPrefix(name, "tls_") && u.Scheme != "rediss" {
			return nil, fmt.Errorf("--redis sets %s without TLS: start the URL with rediss://", name)
		}
	}

	t := &target{masterName: query.Get("master_name")}
	if query.Has("master_name") && t.masterName == "" {
		return nil, errors.New("--redis has an empty master_name: set it to the name that the Sentinels monitor")
	}
	password, _ := u.User.Password()
	defaultPort := "6379"
	if t.masterName != "" {
		t.sentinelCredentials = credentials{u.User.Username(), password}
		defaultPort = "26379"
	} else {
		t.credentials = credentials{u.User.Username(), password}
	}
	t.credentials.user = cmp.Or(query.Get("username"), t.credentials.user)
	t.credentials.password = cmp.Or(query.Get("password"), t.credentials.password)

	db := query.Get("db")
	switch {
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		t.addrs = []string{u.Path}
	case u.Scheme == "redis" || u.Scheme == "rediss":
		db = cmp.Or(db, strings.Trim(u.Path, "/"))
		for _, addr := range append([]string{u.Host}, query["addr"]...) {
			host := url.URL{Host: addr}
			if host.Hostname() == "" || strings.ContainsAny(addr, ",/@") {
				return nil, errors.New("--redis must have exactly one host: write redis://host:port, and add " +
					"others as ?addr=host:port&addr=host:port")
			}
			t.addrs = append(t.addrs, net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), defaultPort)))
		}
	default:
		return nil, errMalformedURL
	}
	t.db, err = strconv.Atoi(cmp.Or(db, "0"))
	if err != nil || t.db < 0 {
		return nil, errMalformedURL
	}
	if u.Scheme == "rediss" {
		t.tls, err = newTLSConfig(query)
	}
	return t, err
}

func newTLSConfig(query url.Values) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: query.Get("tls_server_name")}
	if file := query.Get("tls_ca_file"); file != "" {
		pem, err := secretfile.ReadAll(file)
		if err != nil {
			return nil, fmt.Errorf("--redis: tls_ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--redis: tls_ca_file %s contains no PEM certificate: expected a line "+
				"-----BEGIN CERTIFICATE-----", file)
		}
	}
	certFile, keyFile := query.Get("tls_cert_file"), query.Get("tls_key_file")
	if certFile == "" && keyFile == "" {
		return config, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("--redis sets only one of tls_cert_file and tls_key_file: set both")
	}
	// The files are read at each handshake, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := loadKeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("--redis: tls_cert_file and tls_key_file: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := secretfile.ReadAll(certFile)
	key, keyErr := secretfile.ReadAll(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
