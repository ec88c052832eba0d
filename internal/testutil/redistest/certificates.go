package redistest

import (
	"crypto/tls"
	"os"
	"path/filepath"

	"github.com/leatmq/leat/internal/testutil/certtest"
)

const (
	caFile   = "ca.pem"
	certFile = "cert.pem"
	keyFile  = "key.pem"
)

// issueCertificates writes a CA, and one certificate for both servers and clients, to dir.
func issueCertificates(dir string) (*tls.Config, error) {
	ca := certtest.NewAuthority()
	pair := ca.IssueLoopback("redis")
	for name, pem := range map[string][]byte{caFile: ca.CertPEM, certFile: pair.CertPEM, keyFile: pair.KeyPEM} {
		if err := os.WriteFile(filepath.Join(dir, name), pem, 0o600); err != nil {
			return nil, err
		}
	}
	return ca.ClientConfig(pair), nil
}
