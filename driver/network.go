package driver

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// Network is how to reach a store and log in to it.
type Network struct {
	Addrs    []string // host:port, at least one
	User     string
	Password string
	TLS      *tls.Config // nil for plain TCP; ServerName is left to the dialler
}

// Network reads the hosts and the login of u, and the parameters that every
// networked scheme takes: password_file, tls, tls_ca, tls_cert and tls_key.
func (u *URL) Network(p *Params, defaultPort int) (Network, error) {
	n := Network{User: u.User, Password: u.Password}
	if len(u.Hosts) == 0 {
		return Network{}, configErrorf("the URL has no host; write it as in %s://localhost:%d", u.Scheme, defaultPort)
	}
	for i, host := range u.Hosts {
		addr, ok := withPort(host, defaultPort)
		if !ok {
			// Not quoted: without its @host, user:password looks like host:port.
			return Network{}, configErrorf("host %d of the URL is not host, host:port or [IPv6]:port, with a port from 1 to 65535", i+1)
		}
		n.Addrs = append(n.Addrs, addr)
	}
	if file := p.String("password_file", ""); file != "" {
		if n.Password != "" {
			return Network{}, configErrorf("the URL has both a password and password_file; keep one")
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return Network{}, configErrorf("password_file: %w", err)
		}
		n.Password = strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n")
	}
	var err error
	n.TLS, err = loadTLS(p)
	return n, err
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func withPort(typed string, defaultPort int) (addr string, ok bool) {
	host, port, err := net.SplitHostPort(typed)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(typed, "["), "]"), strconv.Itoa(defaultPort)
	}
	host = strings.Replace(host, "%25", "%", 1) // an IPv6 zone
	_, notIP := netip.ParseAddr(host)
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, port), err == nil && number > 0 && (notIP == nil || hostName.MatchString(host))
}

func loadTLS(p *Params) (*tls.Config, error) {
	ca, cert, key := p.String("tls_ca", ""), p.String("tls_cert", ""), p.String("tls_key", "")
	hasFiles := ca != "" || cert != "" || key != ""
	switch enabled := p.Bool("tls", hasFiles); {
	case !enabled && hasFiles:
		return nil, configErrorf("tls=false contradicts tls_ca, tls_cert or tls_key; remove one")
	case !enabled:
		return nil, nil
	case (cert == "") != (key == ""):
		return nil, configErrorf("tls_cert and tls_key go together; give both")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, configErrorf("tls_ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, configErrorf("tls_ca: %q holds no PEM certificate", ca)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, configErrorf("tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
