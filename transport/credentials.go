package transport

import (
	"net/http"
	"slices"
	"strings"
)

// splitHeader parts the headers that may be stored from those that may not.
func (p *peer) splitHeader() (plain, credentials http.Header) {
	for name, values := range p.Header {
		if isCredential(name) {
			if credentials == nil {
				credentials = http.Header{}
			}
			credentials[name] = values
		}
	}
	if credentials == nil {
		return p.Header, nil
	}
	plain = make(http.Header, len(p.Header)-len(credentials))
	for name, values := range p.Header {
		if _, secret := credentials[name]; !secret {
			plain[name] = values
		}
	}
	return plain, credentials
}

// credentialWords errs towards secrecy. A header taken for a credential by
// mistake still reaches the handler, and is missing only from a replay.
var credentialWords = []string{
	"auth", "cookie", "token", "key", "secret", "pass", "credential", "signature", "jwt", "assertion",
	"bearer", "oidc", "session", "cert", "referer", "sec-websocket-protocol",
}

func isCredential(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "User-Agent",
		headerVersion, headerSession, headerMethod, headerName:
		return false
	}
	name = strings.ToLower(name)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(name, word) })
}
