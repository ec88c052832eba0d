// Package pubsub keeps Redis Pub/Sub subscriptions alive across lost connections, failovers and slot migrations,
// over one connection to each primary. It imports only base packages.
package pubsub

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	// resubscribeDelay is the backoff after a failed subscription or connection.
	resubscribeDelay = 50 * time.Millisecond
	// warningInterval is the minimum time between two log lines about failed connections.
	warningInterval = 10 * time.Second
)

// Node is a Redis primary. Its implementation must be comparable.
type Node interface {
	// Addr returns the address of the node.
	Addr() string
	// Dial opens a new, unauthenticated connection.
	Dial(ctx context.Context) (net.Conn, error)
	// CheckReachable returns an error if the last health check failed. It does no I/O.
	CheckReachable() error
	// IsDemoted reports whether the node is no longer a primary.
	IsDemoted() bool
	// RequestHealthCheck schedules an early check of the node and of the topology.
	RequestHealthCheck()
}

// Options configures a Subscriber.
type Options struct {
	// GetPrimary returns the primary of the slot of channel. It must not block.
	GetPrimary func(channel string) Node
	// IsCluster is true for a Redis Cluster.
	IsCluster bool
	// User and Password authenticate each connection, unless Password is empty.
	User, Password string
	// Logger receives connection failures and rejected subscriptions.
	Logger *slog.Logger
}

// Subscriber keeps each channel subscribed on the primary of its slot. It is safe for concurrent use.
type Subscriber struct {
	options Options
	wakeUp  chan struct{}

	mu            sync.Mutex // also guards the mutable fields of every channel and connection
	channels      map[channelKey]*channel
	unassigned    map[*channel]struct{} // channels that have no subscribe request on any connection
	connections   map[Node]*connection
	needsBackoff  bool // a subscription was lost since the last assignment
	lastWarningAt time.Time
}

// channelKey identifies a sharded channel or a classic pattern. Every Cluster node receives every classic PUBLISH,
// so a pattern can be routed by its slot like a channel name.
type channelKey struct {
	name    string
	classic bool
}

// channel is the state of one Redis subscription, shared by its listeners.
type channel struct {
	channelKey
	subscriptions    []*Subscription // only appended to or replaced, so a copy of the slice needs no lock
	subscribeRequest *request        // nil while unassigned
	confirmed        bool
	ready            chan struct{} // closed while confirmed
	gapPending       bool          // the listeners get a Gap call at the next confirmation
	rejection        error         // why Redis rejected the subscription since the last confirmation
}

func (c *channel) isAssignedTo(conn *connection) bool {
	return c.subscribeRequest != nil && c.subscribeRequest.connection == conn
}

// NewSubscriber returns a Subscriber. Subscriptions take effect while Run is running.
func NewSubscriber(options Options) *Subscriber {
	return &Subscriber{
		options:     options,
		wakeUp:      make(chan struct{}, 1),
		channels:    map[channelKey]*channel{},
		unassigned:  map[*channel]struct{}{},
		connections: map[Node]*connection{},
	}
}

// Run assigns channels to connections until ctx ends, and returns after every connection is closed.
func (s *Subscriber) Run(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		s.mu.Lock()
		needsBackoff := s.needsBackoff
		s.needsBackoff = false
		s.mu.Unlock()
		if needsBackoff {
			select {
			case <-time.After(resubscribeDelay):
			case <-ctx.Done():
				return
			}
		}
		s.assignChannels(ctx, &connections)
		select {
		case <-s.wakeUp:
		case <-ctx.Done():
			return
		}
	}
}

// assignChannels enqueues a subscribe command for each unassigned channel whose primary is reachable.
func (s *Subscriber) assignChannels(ctx context.Context, connections *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ch := range s.unassigned {
		node := s.options.GetPrimary(ch.name)
		if node.CheckReachable() != nil {
			s.unassign(ch)
			continue
		}
		conn := s.connections[node]
		if conn == nil {
			connCtx, cancel := context.WithCancel(ctx)
			conn = newConnection(s, node, cancel)
			s.connections[node] = conn
			connections.Go(func() { conn.run(connCtx) })
		}
		delete(s.unassigned, ch)
		ch.subscribeRequest = conn.enqueueCommand(ch, true)
	}
}

// unassign marks the subscription of ch as lost, and schedules a new one. The caller holds mu.
func (s *Subscriber) unassign(ch *channel) {
	if ch.confirmed {
		ch.confirmed = false
		ch.ready = make(chan struct{})
	}
	ch.subscribeRequest = nil
	ch.gapPending = true
	s.unassigned[ch] = struct{}{}
	s.needsBackoff = true
	notify(s.wakeUp)
}

// unsubscribe enqueues an unsubscribe command if c is assigned. The caller holds mu.
func (c *channel) unsubscribe() {
	if c.subscribeRequest == nil {
		return
	}
	conn := c.subscribeRequest.connection
	delete(conn.subscribed, c.channelKey)
	conn.enqueueCommand(c, false)
	c.subscribeRequest = nil
}

// ReassignChannels moves each channel whose primary has changed. Call it after a change of topology.
func (s *Subscriber) ReassignChannels() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		if ch.subscribeRequest == nil || ch.subscribeRequest.connection.node == s.options.GetPrimary(ch.name) {
			continue
		}
		// Behind Sentinel, the old primary may still accept publishes from brokers that have not seen the failover.
		// The subscription there is kept, so that such a message is reported as a gap.
		if s.options.IsCluster {
			ch.unsubscribe()
		}
		s.unassign(ch)
	}
}

// Disconnect closes the connection to node. Its channels are subscribed again on a new connection.
func (s *Subscriber) Disconnect(node Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.connections[node]; conn != nil {
		conn.cancel()
	}
}

func notify(wakeUp chan<- struct{}) {
	select {
	case wakeUp <- struct{}{}:
	default:
	}
}
