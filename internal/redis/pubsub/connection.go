package pubsub

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	dialTimeout = 5 * time.Second
	// readTimeout is the maximum time without data from the node. It spans three pings.
	readTimeout  = 10 * time.Second
	pingInterval = 3 * time.Second
	// maxPingsAfterDemotion is how many pings the connection to a demoted primary stays open for.
	maxPingsAfterDemotion = 3
	readBufferBytes       = 32 << 10
)

// connection is the Pub/Sub connection to one node. Any error closes it, and its channels are then assigned to a
// new connection.
type connection struct {
	subscriber *Subscriber
	node       Node
	cancel     context.CancelFunc
	wakeUp     chan struct{}

	writeBuffer []byte
	pending     []*request              // in the order of their replies
	subscribed  map[channelKey]*channel // the subscriptions that the node has confirmed
}

// request is a subscribe or unsubscribe command. It names one channel, so that an error reply is unambiguous.
type request struct {
	connection *connection
	channel    *channel
	command    string // also the first element of the reply
}

func newConnection(subscriber *Subscriber, node Node, cancel context.CancelFunc) *connection {
	return &connection{
		subscriber: subscriber,
		node:       node,
		cancel:     cancel,
		wakeUp:     make(chan struct{}, 1),
		subscribed: map[channelKey]*channel{},
	}
}

// enqueueCommand buffers a command for ch. All buffered commands are sent in one write. The caller holds mu.
func (c *connection) enqueueCommand(ch *channel, subscribe bool) *request {
	r := &request{connection: c, channel: ch}
	switch {
	case subscribe && ch.classic:
		r.command = "psubscribe"
	case subscribe:
		r.command = "ssubscribe"
	case ch.classic:
		r.command = "punsubscribe"
	default:
		r.command = "sunsubscribe"
	}
	c.writeBuffer = appendCommand(c.writeBuffer, r.command, ch.name)
	c.pending = append(c.pending, r)
	notify(c.wakeUp)
	return r
}

// run serves the connection until it fails, and then unassigns its channels.
func (c *connection) run(ctx context.Context) {
	defer c.cancel()
	err := c.serve(ctx)
	c.node.RequestHealthCheck()

	s := c.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil && !c.node.IsDemoted() && time.Since(s.lastWarningAt) > warningInterval {
		s.lastWarningAt = time.Now()
		s.options.Logger.Warn("Pub/Sub connection failed; reconnecting", "addr", c.node.Addr(), "error", err)
	}
	delete(s.connections, c.node)
	for _, ch := range s.channels {
		if ch.isAssignedTo(c) {
			s.unassign(ch)
		}
	}
}

func (c *connection) serve(ctx context.Context) error {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := c.node.Dial(dialCtx)
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		<-ctx.Done()
		return socket.Close()
	})
	tasks.Go(func() error {
		reader := bufio.NewReaderSize(deadlineConn{socket}, readBufferBytes)
		if err := c.authenticate(socket, reader); err != nil {
			return err
		}
		tasks.Go(func() error { return c.writeCommands(ctx, socket) })
		for {
			reply, err := readPush(reader)
			if err != nil {
				return err
			}
			if err := c.handlePush(reply); err != nil {
				return err
			}
		}
	})
	return tasks.Wait()
}

func (c *connection) authenticate(socket net.Conn, reader *bufio.Reader) error {
	options := &c.subscriber.options
	if options.Password == "" {
		return nil
	}
	if _, err := socket.Write(appendCommand(nil, "auth", options.User, options.Password)); err != nil {
		return err
	}
	reply, err := readPush(reader)
	if err == nil && reply.kind == errorKind {
		// The rest of the reply is omitted, because an "unknown command" error quotes the password.
		return fmt.Errorf("AUTH as user %s failed with %s", options.User, reply.errorCode)
	}
	return err
}

func (c *connection) writeCommands(ctx context.Context, socket net.Conn) error {
	pingTicker := time.NewTicker(pingInterval)
	defer pingTicker.Stop()
	for pingsAfterDemotion := 0; pingsAfterDemotion < maxPingsAfterDemotion; {
		var commands []byte
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-pingTicker.C:
			commands = appendCommand(nil, "ping")
			if c.node.IsDemoted() {
				pingsAfterDemotion++
			}
		case <-c.wakeUp:
			c.subscriber.mu.Lock()
			commands, c.writeBuffer = c.writeBuffer, nil
			c.subscriber.mu.Unlock()
		}
		if _, err := socket.Write(commands); err != nil {
			return err
		}
	}
	return errors.New("the node is no longer a primary")
}

// deadlineConn fails a read that receives no data within readTimeout.
type deadlineConn struct{ net.Conn }

func (c deadlineConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(readTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}
