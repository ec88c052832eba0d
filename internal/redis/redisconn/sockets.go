package redisconn

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// socketSet tracks the pooled connections to one node. Closing them is the only way to interrupt the calls that
// wait for a hung node.
type socketSet struct {
	mu      sync.Mutex
	sockets map[*trackedSocket]struct{}
}

type trackedSocket struct {
	net.Conn
	owner *socketSet
	stale atomic.Bool
}

func (s *socketSet) track(conn net.Conn) net.Conn {
	socket := &trackedSocket{Conn: conn, owner: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sockets == nil {
		s.sockets = map[*trackedSocket]struct{}{}
	}
	s.sockets[socket] = struct{}{}
	return socket
}

func (s *socketSet) list() []*trackedSocket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.sockets))
}

// closeAll closes every socket, which fails the calls in flight.
func (s *socketSet) closeAll() {
	for _, socket := range s.list() {
		_ = socket.Close()
	}
}

// markAllStale makes the pools discard every socket before its next use. A call in flight has closeGracePeriod
// to finish.
func (s *socketSet) markAllStale() {
	for _, socket := range s.list() {
		if !socket.stale.Swap(true) {
			time.AfterFunc(closeGracePeriod, func() { _ = socket.Close() })
		}
	}
}

func (s *trackedSocket) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.sockets, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}

// SyscallConn enables the check that go-redis makes before it reuses a pooled connection. The check discards a
// connection that Redis has closed, and one for which SyscallConn fails.
func (s *trackedSocket) SyscallConn() (syscall.RawConn, error) {
	if s.stale.Load() {
		return nil, net.ErrClosed
	}
	return s.Conn.(syscall.Conn).SyscallConn()
}
