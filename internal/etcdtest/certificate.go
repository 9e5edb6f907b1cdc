package etcdtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"os"
	"sync"
	"time"
)

// serverKey is no secret. It is fixed so that a test's child processes trust the same certificate.
func serverKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }

// keyPair returns the servers' key and self-signed certificate for loopback, as PEM.
var keyPair = sync.OnceValues(func() ([]byte, error) {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, serverKey().Public(), serverKey())
	key, keyErr := x509.MarshalPKCS8PrivateKey(serverKey())
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...,
	), errors.Join(certErr, keyErr)
})

func writeKeyPair(path string) error {
	pair, err := keyPair()
	if err != nil {
		return err
	}
	return os.WriteFile(path, pair, 0o600)
}

// TLSConfig returns what a client needs, or a proxy in a server's place. It is nil without TLS.
func (s Setup) TLSConfig() (*tls.Config, error) {
	if !s.Has(TLS) {
		return nil, nil
	}
	pair, err := keyPair()
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(pair, pair)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pair)
	return &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: roots, ServerName: "127.0.0.1", NextProtos: []string{"h2"}}, err
}
