package httpserver

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// checkHost rejects a request unless its Host header is an IP address, localhost or one of hosts.
// This prevents DNS rebinding: a web site can resolve its own name to this server's address, after
// which the browser treats both as one origin and only the Host header differs.
func checkHost(hosts []string, next http.Handler) http.Handler {
	allowedHosts := append([]string{"localhost"}, hosts...)
	isAllowed := func(host string) bool {
		if _, err := netip.ParseAddr(host); err == nil {
			return true
		}
		return slices.ContainsFunc(allowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
		if !isAllowed(host) {
			message := fmt.Sprintf("host %q is not allowed: if you control this name, add it to --http-hosts", host)
			http.Error(w, message, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
