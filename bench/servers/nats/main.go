// Command nats is a NATS server with JetStream and its statistics, on loopback.
package main

import (
	"flag"
	"log"
	"net/netip"

	"github.com/nats-io/nats-server/v2/server"
)

func main() {
	var listen, monitor netip.AddrPort
	flag.TextVar(&listen, "listen", netip.MustParseAddrPort("127.0.0.1:4222"), "address for clients")
	flag.TextVar(&monitor, "monitor", netip.MustParseAddrPort("127.0.0.1:8222"), "address for /varz and /healthz")
	data := flag.String("data", "", "directory of the store")
	flag.Parse()

	s, err := server.NewServer(&server.Options{
		Host: listen.Addr().String(), Port: int(listen.Port()),
		HTTPHost: monitor.Addr().String(), HTTPPort: int(monitor.Port()),
		JetStream: true, StoreDir: *data,
	})
	if err != nil {
		log.Fatal(err)
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
}
