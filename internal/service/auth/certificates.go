package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/leatmq/leat/internal/base/apierror"
)

func parseKeyPair(contents [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	return &pair, err
}

func parseCertPool(contents [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(contents[0]) {
		return nil, errors.New("the file contains no PEM certificate")
	}
	return pool, nil
}

// NewTLSConfig returns a server configuration that uses the current certificate files for each handshake, or nil if
// TLS is not configured.
func (a *Authenticator) NewTLSConfig() *tls.Config {
	if a.keyPair == nil {
		return nil
	}
	getConfig := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*a.keyPair.value.Load()}}
		if a.clientCAs != nil {
			// The certificate is optional: probes and callers with a token have none.
			config.ClientAuth = tls.VerifyClientCertIfGiven
			config.ClientCAs = a.clientCAs.value.Load()
		}
		return config, nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: getConfig}
}

// verifyChain repeats the verification of the TLS handshake, because a connection can stay open after its
// certificate has expired or its CA has been removed.
func (a *Authenticator) verifyChain(chain []*x509.Certificate) (*Principal, error) {
	options := x509.VerifyOptions{
		Roots:         a.clientCAs.value.Load(),
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	leaf := chain[0]
	verifiedChains, err := leaf.Verify(options)
	if err != nil {
		return nil, apierror.Unauthenticated.Errorf(
			"the client certificate has expired or is not trusted: reconnect with a valid certificate")
	}
	name := getCertificateName(leaf)
	if name == "" {
		return nil, apierror.Unauthenticated.Errorf(
			"the client certificate must have a URI, a DNS name or a common name")
	}
	expiryTime := leaf.NotAfter
	for _, certificate := range verifiedChains[0] {
		if certificate.NotAfter.Before(expiryTime) {
			expiryTime = certificate.NotAfter
		}
	}
	return a.config.newPrincipal(certificatePrefix+name, expiryTime), nil
}

func getCertificateName(leaf *x509.Certificate) string {
	switch {
	case len(leaf.URIs) > 0:
		return leaf.URIs[0].String()
	case len(leaf.DNSNames) > 0:
		return leaf.DNSNames[0]
	default:
		return leaf.Subject.CommonName
	}
}
