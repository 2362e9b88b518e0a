package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var lastID atomic.Int64

type client struct {
	http                  http.Client
	url, version, session string
}

func connect(url, version string) *client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(certificate("authority.pem"))))
	protocols := new(http.Protocols)
	protocols.SetHTTP1(version == "http1")
	protocols.SetHTTP2(version == "http2")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: protocols, MaxConnsPerHost: 1}
	return &client{http: http.Client{Transport: transport}, url: url, version: version}
}

func newTrace() string {
	return fmt.Sprintf("00-%016x%016x-%016x-01", rand.Uint64(), rand.Uint64(), rand.Uint64())
}

func (c *client) send(method string, parameters params, traceparent string) result {
	parameters.Meta = map[string]string{"traceparent": traceparent}
	call := request{method, parameters, "2.0", lastID.Add(1)}
	outgoing := must(http.NewRequest("POST", c.url, bytes.NewReader(must(json.Marshal(call)))))
	outgoing.Header.Set("content-type", "application/json")
	outgoing.Header.Set("x-version", c.version)
	if c.session != "" {
		outgoing.Header.Set("mcp-session-id", c.session)
	}
	response := must(c.http.Do(outgoing))
	defer response.Body.Close()
	if method == "initialize" {
		c.session = response.Header.Get("mcp-session-id")
	}
	var incoming reply
	check(json.Unmarshal(must(io.ReadAll(response.Body)), &incoming))
	if incoming.ID != call.ID {
		log.Fatalf("call %d got the reply to %d", call.ID, incoming.ID)
	}
	return incoming.Result
}

func (c *client) call(tool, message, traceparent string) {
	echoed := c.send("tools/call", params{Name: tool, Arguments: map[string]string{"message": message}}, traceparent)
	if echoed.Content[0].Text != message {
		log.Fatal("the reply has another message")
	}
}

func (c *client) runJobs(isStale bool) {
	traceparent := newTrace()
	c.session = ""
	c.send("initialize", params{ProtocolVersion: "2025-06-18"}, traceparent)
	for range 2 {
		if !isStale {
			traceparent = newTrace()
		}
		c.call("echo", "hello", traceparent)
		c.call("echo", "hello", traceparent)
	}
}

func (c *client) repeat(count int) {
	for range count {
		c.call("echo", "hello", newTrace())
	}
}

func (c *client) onNewConnections(count int, work func(*client)) {
	var group sync.WaitGroup
	for range count {
		group.Add(1)
		go func() {
			defer group.Done()
			work(connect(c.url, c.version))
		}()
	}
	group.Wait()
}

func (c *client) load(input io.Reader) {
	var isOver atomic.Bool
	go func() {
		must(io.Copy(io.Discard, input))
		isOver.Store(true)
	}()
	fmt.Println("loading")
	before := lastID.Load()
	c.onNewConnections(8, func(worker *client) {
		for !isOver.Load() {
			traceparent := newTrace()
			worker.call("deep", strings.Repeat(traceparent, 1+rand.IntN(400)), traceparent)
			moveStacks(lastID.Load())
			// A new connection has new goroutines, whose small stacks grow inside crypto/tls.
			if rand.IntN(20) == 0 {
				worker.http.CloseIdleConnections()
			}
		}
	})
	fmt.Println(lastID.Load() - before)
}

func takeSteps(url, version string, steps []string) {
	c, input := connect(url, version), bufio.NewReader(os.Stdin)
	for i := 0; i < len(steps); i++ {
		switch steps[i] {
		case "pause":
			fmt.Println("paused")
			_, _ = input.ReadString('\n')
		case "stale", "fresh":
			c.runJobs(steps[i] == "stale")
		case "large":
			c.call("echo", strings.Repeat("x", 1<<20), newTrace())
		case "parallel":
			c.onNewConnections(16, func(worker *client) { worker.repeat(4) })
		case "loop":
			i++
			count, start := must(strconv.Atoi(steps[i])), time.Now()
			c.repeat(count)
			fmt.Printf("%.1f\n", time.Since(start).Seconds()*1e6/float64(count))
		case "load":
			c.load(input)
		default:
			log.Fatalf("unknown step %s", steps[i])
		}
	}
}
