// Package probe is what every measured server has in common.
package probe

import (
	"flag"
	"log"
	"net/http"
	_ "net/http/pprof" // registers with the default mux, which only the probe serves
	"os"
	"runtime/debug"
)

// Env names the variable that holds the probe's address.
const Env = "BENCH_PROBE"

// Start serves profiles under /debug/pprof/, and at /release collects garbage
// and returns free memory to the system. It does nothing unless Env is set.
func Start() {
	addr := os.Getenv(Env)
	if addr == "" {
		return
	}
	http.HandleFunc("/release", func(http.ResponseWriter, *http.Request) {
		debug.FreeOSMemory()
		debug.FreeOSMemory() // a sync.Pool lets go on the second collection
	})
	go func() { log.Fatal(http.ListenAndServe(addr, nil)) }()
}

// Serve is a peer's main function: it parses the flags and serves the handler
// that build returns, with nothing in front of it but /readyz.
func Serve(build func() http.Handler) {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	flag.Parse()
	Start()
	handler := build()
	log.Fatal(http.ListenAndServe(*listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			handler.ServeHTTP(w, r)
		}
	})))
}
