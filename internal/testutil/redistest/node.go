package redistest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	host         = "127.0.0.1"
	replyTimeout = 30 * time.Second
	configFile   = "redis.conf"
	logFile      = "redis.log"
)

var errExited = errors.New("the server exited")

// Node is one server process.
type Node struct {
	redis         *Redis
	isSentinel    bool
	dir           string
	port, busPort int
	client        *redis.Client

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	paused  bool
}

// Addr returns the host and port of the node, which do not change at a restart.
func (n *Node) Addr() string { return net.JoinHostPort(host, strconv.Itoa(n.port)) }

// Client returns a client of this node that has every permission.
func (n *Node) Client() *redis.Client { return n.client }

// Kill ends the process with SIGKILL, and waits until it has exited.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		// The process group includes any child that is writing a snapshot.
		_ = syscall.Kill(-n.process.Pid, syscall.SIGKILL)
		<-n.exited
	}
	n.process, n.paused = nil, false
}

// Pause suspends the process with SIGSTOP.
func (n *Node) Pause() { n.sendSignal(syscall.SIGSTOP) }

// Resume continues the process with SIGCONT.
func (n *Node) Resume() { n.sendSignal(syscall.SIGCONT) }

func (n *Node) sendSignal(s syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.paused = s == syscall.SIGSTOP
		_ = n.process.Signal(s)
	}
}

func (n *Node) isRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.paused
}

// Restart kills the process if it runs, starts it again on its files, and waits
// until it has loaded them.
func (n *Node) Restart() error {
	n.Kill()
	return n.start()
}

// RestartEmpty is Restart without the data. A Cluster node keeps its slots.
func (n *Node) RestartEmpty() error {
	n.Kill()
	for _, name := range []string{"appendonlydir", "dump.rdb"} {
		if err := os.RemoveAll(filepath.Join(n.dir, name)); err != nil {
			return err
		}
	}
	return n.start()
}

// WaitForReplicas waits until count replicas are in sync with this node.
func (n *Node) WaitForReplicas(count int) error {
	return waitUntil("the replicas of "+n.Addr()+" are online", func() error {
		text, err := n.client.Info(context.Background(), "replication").Result()
		if online := strings.Count(text, "state=online"); err == nil && online < count {
			return fmt.Errorf("%d of %d are online", online, count)
		}
		return err
	})
}

// create starts the node for the first time. It retries with other ports if another process has bound them.
func (n *Node) create() (err error) {
	if n.dir, err = os.MkdirTemp(n.redis.dir, "node-"); err != nil {
		return err
	}
	for range 5 {
		n.port, n.busPort = findFreePort(), findFreePort()
		if err := os.WriteFile(filepath.Join(n.dir, configFile), []byte(n.formatConfig()), 0o600); err != nil {
			return err
		}
		if err = n.start(); !errors.Is(err, errExited) || !strings.Contains(err.Error(), "in use") {
			break
		}
	}
	n.client = n.newClient()
	return err
}

func (n *Node) newClient() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: n.Addr(), Password: n.getPassword(), TLSConfig: n.redis.tls, Protocol: 2,
		ReadTimeout: replyTimeout, ContextTimeoutEnabled: true, DialerRetries: 1, PoolSize: 32, DisableIdentity: true,
	})
}

func (n *Node) start() error {
	args := []string{filepath.Join(n.dir, configFile)}
	if n.isSentinel {
		args = append(args, "--sentinel")
	} else {
		args = append(args, n.redis.options.Args...)
	}
	log, err := os.Create(filepath.Join(n.dir, logFile))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(cmp.Or(os.Getenv("LEAT_TEST_REDIS"), "redis-server"), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = n.dir, log, log, newProcessAttributes()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: install Redis 7.0 or later, or set LEAT_TEST_REDIS", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	n.mu.Lock()
	n.process, n.exited = cmd.Process, exited
	n.mu.Unlock()

	// Readiness is read from the log, because a server of another test could be listening on the port.
	return waitUntil("the server at "+n.Addr()+" is ready", func() error {
		text, _ := os.ReadFile(log.Name())
		select {
		case <-exited:
			text, _ = os.ReadFile(log.Name())
			return fmt.Errorf("%w: %s", errExited, text)
		default:
		}
		output := strings.ToLower(string(text))
		if !strings.Contains(output, "ready to accept connections") && !strings.Contains(output, "+monitor") {
			return fmt.Errorf("its log is: %s", text)
		}
		return nil
	})
}

func (n *Node) runCommand(args ...any) error {
	if err := n.client.Do(context.Background(), args...).Err(); err != nil {
		return fmt.Errorf("%v on %s: %w", args, n.Addr(), err)
	}
	return nil
}

// findFreePort returns a port below the ephemeral range, so that no outgoing connection takes the port of a
// killed node.
func findFreePort() int {
	for {
		port := 10_000 + rand.IntN(20_000)
		addr := net.JoinHostPort(host, strconv.Itoa(port))
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
		if err == nil {
			_ = listener.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return port // The server reports any other error when it starts.
		}
	}
}
