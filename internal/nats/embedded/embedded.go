// Package embedded runs a NATS server with JetStream inside a node.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/callstead/callstead/events"
	"github.com/callstead/callstead/internal/protocol/keypair"
)

const (
	// startTimeout covers the recovery of a large store.
	startTimeout = 5 * time.Minute
	// greetTimeout is for a connection's TLS and its token. A busy machine can miss NATS's own two seconds.
	greetTimeout = 10 * time.Second
)

// Config describes a [Server]. Its fields are those of cluster.Embedded and cluster.NATS.
type Config struct {
	// DataDir is empty for a store in memory.
	DataDir               string
	Listen, ClusterListen string
	Peers                 []string

	Token                     string
	CAFile, CertFile, KeyFile string
	Insecure                  bool

	Fsync         bool
	EncryptionKey string
	Log           *slog.Logger
}

// A Server is a running NATS server.
type Server struct {
	*server.Server
	folder *folder
	log    *logger
	key    string
	// certificate is nil without TLS.
	certificate *keypair.Files
	// Damaged names the streams in whose files damage was found at the start.
	Damaged []string
}

// Size returns the number of servers in the cluster. It is always odd, so a
// list of even length is one that leaves this server out.
func (cfg *Config) Size() int { return len(cfg.Peers) | 1 }

// Start starts a server, and returns once it takes connections.
func Start(cfg Config) (_ *Server, err error) {
	opts, err := cfg.options()
	if err != nil {
		return nil, err
	}
	certificate, err := cfg.renewable(opts)
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // without one, the name may be random
	folder, err := openFolder(cfg.DataDir, cfg.EncryptionKey, label{Format: events.Format, Server: cfg.serverName(hostname), Clustered: cfg.ClusterListen != ""})
	if err != nil {
		return nil, err
	}
	folder.unstage()
	damaged, err := folder.check(cfg.EncryptionKey, cfg.Log)
	if err != nil {
		folder.close()
		return nil, fmt.Errorf("checking the store: %w", err)
	}
	opts.StoreDir, opts.ServerName = folder.path, folder.Server
	srv, err := server.NewServer(opts)
	if err != nil {
		folder.close()
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	log := &logger{log: cfg.Log}
	srv.SetLogger(log, false, false)
	srv.Start()

	s := &Server{srv, folder, log, cfg.EncryptionKey, certificate, damaged}
	for deadline := time.Now().Add(startTimeout); !srv.ReadyForConnections(10*time.Millisecond) || log.fatal.Load() != nil; {
		cause := log.fatal.Load()
		if cause == nil && time.Now().After(deadline) {
			cause = new("it did not start within " + startTimeout.String())
		}
		if cause != nil {
			s.Close()
			return nil, fmt.Errorf("embedded NATS: %s", *cause)
		}
	}
	if cfg.DataDir == "" && cfg.Listen == "" && cfg.ClusterListen == "" {
		folder.close() // nothing will be written to it, and a process that is killed would leave it behind
	}
	return s, nil
}

// DiskFailed reports whether a write to the disk has failed. NATS then leaves
// every write to that stream unanswered until it is started again.
func (s *Server) DiskFailed() bool { return s.log.diskFailed.Load() }

// MarkFormat records in the data folder that its store may hold a format, so
// that an older version of Callstead refuses the folder before it starts NATS on it.
func (s *Server) MarkFormat(format int) error { return s.folder.markFormat(format) }

// Close stops the server, and unlocks its folder.
func (s *Server) Close() {
	s.Shutdown()
	s.WaitForShutdown()
	if s.folder.lock != nil && s.folder.lock.Locked() {
		s.folder.unstage()
		_ = s.folder.noteStop() // the next start then checks the store as it does after a kill
	}
	s.folder.close()
}

func (cfg *Config) options() (opts *server.Options, err error) {
	opts = &server.Options{
		NoSigs: true, DontListen: cfg.Listen == "", Authorization: cfg.Token,
		AuthTimeout: greetTimeout.Seconds(), TLSTimeout: greetTimeout.Seconds(),
		JetStream: true, SyncAlways: cfg.Fsync, JetStreamKey: cfg.EncryptionKey,
		// The streams have their own limits. NATS would otherwise reserve those against the free space at start.
		JetStreamMaxStore: math.MaxInt64 >> 8, JetStreamMaxMemory: math.MaxInt64 >> 8,
	}
	if cfg.Listen != "" {
		opts.Host, opts.Port, err = cfg.address("--nats-listen", cfg.Listen)
		if err != nil {
			return nil, err
		}
	}
	tls := &server.TLSConfigOpts{CertFile: cfg.CertFile, KeyFile: cfg.KeyFile, CaFile: cfg.CAFile}
	if cfg.CertFile != "" {
		opts.TLSConfig, err = server.GenTLSConfig(tls)
		if err != nil {
			return nil, fmt.Errorf("embedded NATS: %w", err)
		}
	}
	if cfg.ClusterListen == "" {
		return opts, nil
	}
	return opts, cfg.join(opts, tls)
}

func (cfg *Config) join(opts *server.Options, tls *server.TLSConfigOpts) (err error) {
	if cfg.Size() != 3 && cfg.Size() != 5 {
		return fmt.Errorf("--peers lists %d addresses, but a cluster has three or five nodes", len(cfg.Peers))
	}
	opts.Cluster = server.ClusterOpts{Name: "callstead", PoolSize: -1, Compression: server.CompressionOpts{Mode: server.CompressionOff}}
	opts.Cluster.AuthTimeout, opts.Cluster.TLSTimeout = opts.AuthTimeout, opts.TLSTimeout
	opts.Cluster.Host, opts.Cluster.Port, err = cfg.address("--cluster-listen", cfg.ClusterListen)
	if err != nil {
		return err
	}
	if opts.DontListen { // routing starts only once the client port is open
		opts.DontListen, opts.Host, opts.Port = false, "127.0.0.1", server.RANDOM_PORT
	}
	var user *url.Userinfo
	if cfg.Token != "" {
		opts.Cluster.Username, opts.Cluster.Password = "callstead", cfg.Token
		user = url.UserPassword(opts.Cluster.Username, cfg.Token)
	}
	if cfg.CertFile != "" {
		tls.Verify = true
		opts.Cluster.TLSConfig, err = server.GenTLSConfig(tls)
		if err != nil {
			return fmt.Errorf("embedded NATS: %w", err)
		}
		opts.Cluster.TLSConfig.RootCAs = opts.Cluster.TLSConfig.ClientCAs
	}
	// JetStream takes the number of routes for the size of the cluster, so this server's own is one of them.
	for _, peer := range append(cfg.Peers[:len(cfg.Peers):len(cfg.Peers)], cfg.ClusterListen)[:cfg.Size()] {
		peer = bareAddress(peer)
		if _, _, err := net.SplitHostPort(peer); err != nil {
			return fmt.Errorf("--peers: %q is not a host and a port", peer)
		}
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats", User: user, Host: peer})
	}
	return nil
}

func (cfg *Config) address(flag, address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	switch {
	case errors.Join(err, portErr) != nil:
		return "", 0, fmt.Errorf("%s: %q is not a host and a port, such as 127.0.0.1:4222", flag, address)
	case !Loopback(host) && cfg.Token == "" && !cfg.Insecure:
		return "", 0, fmt.Errorf("%s %s would let anyone on the network read and change the store: set --nats-token, or allow it with --insecure", flag, address)
	case number == 0:
		return host, server.RANDOM_PORT, nil
	}
	return host, int(number), nil
}

// Loopback reports whether only this machine can reach a listener on host.
func Loopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
