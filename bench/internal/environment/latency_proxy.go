package environment

import (
	"context"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// startLatencyProxy starts a TCP proxy that delays each reply from upstreamAddr by Spec.RedisLatency
// without limiting bandwidth, and returns its address.
func (e *Environment) startLatencyProxy(ctx context.Context, upstreamAddr string) (string, error) {
	listener, err := listenOnLoopback(ctx)
	if err != nil {
		return "", err
	}
	e.AddCloser(listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go proxyConnection(ctx, client, upstreamAddr, e.Spec.RedisLatency)
		}
	}()
	return listener.Addr().String(), nil
}

// proxyConnection returns when either end closes. The broker reports any resulting error.
func proxyConnection(ctx context.Context, client net.Conn, upstreamAddr string, latency time.Duration) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", upstreamAddr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()

	type delayedChunk struct {
		data     []byte
		sendTime time.Time
	}
	chunks := make(chan delayedChunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 256<<10)
		for {
			byteCount, err := server.Read(buffer)
			if err != nil {
				return
			}
			chunks <- delayedChunk{data: slices.Clone(buffer[:byteCount]), sendTime: time.Now().Add(latency)}
		}
	}()
	for chunk := range chunks {
		// time.Sleep can overshoot by a millisecond, which would double the latency.
		for remaining := time.Until(chunk.sendTime); remaining > 0; remaining = time.Until(chunk.sendTime) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(remaining))), nil)
		}
		_, _ = client.Write(chunk.data)
	}
}
