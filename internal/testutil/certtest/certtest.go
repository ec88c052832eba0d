// Package certtest generates TLS certificates for tests. It imports no other package of this module.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// KeyPair is a certificate and its private key.
type KeyPair struct {
	tls.Certificate
	CertPEM, KeyPEM []byte
}

// NewAuthority returns a new self-signed certificate authority.
func NewAuthority() *KeyPair {
	return issueCertificate(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// Issue signs template. The certificate is valid for 24 hours unless template.NotAfter is set.
func (p *KeyPair) Issue(template *x509.Certificate) *KeyPair { return issueCertificate(template, p) }

// IssueLoopback returns a certificate for 127.0.0.1 that is valid for both servers and clients.
func (p *KeyPair) IssueLoopback(commonName string) *KeyPair {
	return p.Issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

// ClientConfig returns a configuration that trusts only p, and presents clientCerts.
func (p *KeyPair) ClientConfig(clientCerts ...*KeyPair) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(p.Leaf)
	for _, pair := range clientCerts {
		config.Certificates = append(config.Certificates, pair.Certificate)
	}
	return config
}

// issueCertificate signs template with signer, or with the new key if signer is nil.
func issueCertificate(template *x509.Certificate, signer *KeyPair) *KeyPair {
	key := panicOnError(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if signer == nil {
		signer = &KeyPair{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	certDER := panicOnError(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	keyDER := panicOnError(x509.MarshalPKCS8PrivateKey(key))
	pair := &KeyPair{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	pair.Certificate = panicOnError(tls.X509KeyPair(pair.CertPEM, pair.KeyPEM))
	return pair
}

// panicOnError panics on an error, which only an invalid template can cause.
func panicOnError[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
