// Command trycluster implements make cluster: it runs a temporary Redis Cluster and two brokers, for manual
// failover and resharding experiments.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/leatmq/leat/internal/testutil/redistest"
)

// replicasPerPrimary is 2, so that each primary still has a replica to confirm writes after one node fails.
const replicasPerPrimary = 2

func main() {
	program := flag.String("leat", "bin/leat", "path of the leat executable")
	listen := flag.String("listen", "127.0.0.1:7450,127.0.0.1:7460", "comma-separated gRPC addresses of the brokers")
	httpListen := flag.String("http-listen", "127.0.0.1:7451,127.0.0.1:7461",
		"comma-separated HTTP addresses of the brokers")
	flag.Parse()
	if err := runCluster(*program, strings.Split(*listen, ","), strings.Split(*httpListen, ",")); err != nil {
		log.Fatal(err)
	}
}

func runCluster(program string, listen, httpListen []string) error {
	if len(listen) != len(httpListen) {
		return fmt.Errorf("-listen and -http-listen must have the same number of addresses, got %d and %d",
			len(listen), len(httpListen))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cluster, err := redistest.Launch(redistest.Options{Topology: redistest.Cluster, Replicas: replicasPerPrimary})
	if err != nil {
		return err
	}
	defer cluster.Stop()

	for _, primary := range cluster.Primaries() {
		var replicaAddrs []string
		for _, replica := range cluster.ReplicasOf(primary) {
			replicaAddrs = append(replicaAddrs, replica.Addr())
		}
		fmt.Printf("Redis primary %s, with replicas %s\n", primary.Addr(), strings.Join(replicaAddrs, " and "))
	}
	// A killed broker is not restarted, so that the user can watch the other one take over.
	var brokers sync.WaitGroup
	defer brokers.Wait()
	for i := range listen {
		args := []string{"serve", "--redis", cluster.URL(), "--listen", listen[i], "--http-listen", httpListen[i]}
		broker := exec.CommandContext(ctx, program, args...)
		broker.Stderr = os.Stderr
		broker.Cancel = func() error { return broker.Process.Signal(syscall.SIGTERM) }
		if err := broker.Start(); err != nil {
			stop()
			return err
		}
		brokers.Go(func() { _ = broker.Wait() })
		fmt.Printf("Broker %s (process %d), with its console at http://%s\n",
			listen[i], broker.Process.Pid, httpListen[i])
	}
	_, port, _ := strings.Cut(cluster.Primaries()[0].Addr(), ":")
	fmt.Printf(`
Ctrl-C stops them all and deletes their data. In other terminals, try:

  bin/leat subscribe orders billing --addr %s
  bin/leat publish orders hello --addr %s
  redis-cli -p %s shutdown now

`, listen[0], listen[len(listen)-1], port)
	return nil
}
