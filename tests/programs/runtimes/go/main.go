// MCP over crypto/tls. ../README.md describes the command line.
package main

import (
	"log"
	"os"
	"path/filepath"
)

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "server":
		serve()
	case len(os.Args) > 3 && os.Args[1] == "client":
		takeSteps(os.Args[2], os.Args[3], os.Args[4:])
	case len(os.Args) == 4 && os.Args[1] == "unusual":
		callUnusually(os.Args[2], os.Args[3])
	case len(os.Args) == 2 && os.Args[1] == "proxy":
		serveProxy()
	default:
		log.Fatal("usage: server | client URL http1|http2 STEP... | unusual URL WAY | proxy")
	}
}

func certificate(name string) string {
	return filepath.Join(os.Getenv("TEST_CERTIFICATES"), name)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The fields are in the order in which they are sent.
type request struct {
	Method  string `json:"method"`
	Params  params `json:"params"`
	Version string `json:"jsonrpc"`
	ID      int64  `json:"id"`
}

type params struct {
	ProtocolVersion string            `json:"protocolVersion,omitempty"`
	Name            string            `json:"name,omitempty"`
	Arguments       map[string]string `json:"arguments,omitempty"`
	Meta            map[string]string `json:"_meta"`
}

type reply struct {
	Result  result `json:"result"`
	Version string `json:"jsonrpc"`
	ID      int64  `json:"id"`
}

type result struct {
	ProtocolVersion string    `json:"protocolVersion,omitempty"`
	Content         []content `json:"content,omitempty"`
}

type content struct {
	Type string `json:"type"`
	Text string `json:"text"`
}
