package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"
)

// mirrored has another connection ahead of the one that it uses.
type mirrored struct {
	other net.Conn
	net.Conn
}

// lateAlert holds back the end of the closing alert, so that Read reads once more after it has copied its result.
type lateAlert struct {
	net.Conn
	isOn bool
	rest []byte
}

func (c *lateAlert) Read(buffer []byte) (int, error) {
	if !c.isOn {
		return c.Conn.Read(buffer)
	}
	if c.rest == nil {
		c.rest = must(io.ReadAll(c.Conn))
	}
	end := len(c.rest) - 3
	if end <= 0 {
		// This stack moves, and other goroutines take over the old one.
		fillStack(200, 0)
		for i := range 400 {
			go fillStack(i%16, 100*time.Millisecond)
		}
		time.Sleep(50 * time.Millisecond)
		end = len(c.rest)
	}
	count := copy(buffer, c.rest[:end])
	c.rest = c.rest[count:]
	return count, nil
}

//go:noinline
func fillStack(depth int, pause time.Duration) byte {
	var frame [500]byte
	for i := range frame {
		frame[i] = 'Z'
	}
	if depth == 0 {
		time.Sleep(pause)
		return frame[0]
	}
	return fillStack(depth-1, pause) + frame[depth]
}

// untouched gives the text in pages that this process has never read.
func untouched(text string) []byte {
	file := must(os.CreateTemp("", "request"))
	defer os.Remove(file.Name())
	must(file.WriteString(text))
	return must(syscall.Mmap(int(file.Fd()), 0, len(text), syscall.PROT_READ, syscall.MAP_PRIVATE))
}

// callUnusually makes one call in a way that the probes could get wrong.
func callUnusually(address, way string) {
	host, roots := must(url.Parse(address)).Host, x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(certificate("authority.pem"))))
	config := &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MaxVersion: tls.VersionTLS12}
	socket := &lateAlert{Conn: must(net.Dial("tcp", host))}
	conn := tls.Client(mirrored{must(net.Dial("tcp", host)), socket}, config)
	check(conn.Handshake())

	padding := strings.Repeat(" ", 300_000)
	body := fmt.Sprintf(`{"method":"tools/call",%s"params":{"name":"echo","arguments":{"message":"hello"},`+
		`"_meta":{"traceparent":"%s"}},"jsonrpc":"2.0","id":1}`, padding, newTrace())
	text := fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: %s\r\nconnection: close\r\nx-version: http1\r\n"+
		"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s", host, len(body), body)
	if way == "untouched" {
		must(conn.Write(untouched(text)))
	} else {
		must(io.WriteString(conn, text))
	}
	socket.isOn = way == "moved"
	for done := make(chan bool); ; {
		// A new goroutine has a small stack, and the buffer is on it.
		go func() {
			var buffer [100]byte
			_, err := conn.Read(buffer[:])
			done <- err != nil
		}()
		if <-done {
			return
		}
	}
}

// serveProxy answers CONNECT over TLS, and prints its URL.
func serveProxy() {
	pair := must(tls.LoadX509KeyPair(certificate("server.pem"), certificate("server.key")))
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}}))
	fmt.Printf("https://%s\n", listener.Addr())
	go func() {
		for {
			go tunnel(must(listener.Accept()))
		}
	}()
	must(io.Copy(io.Discard, os.Stdin))
}

func tunnel(client net.Conn) {
	defer client.Close()
	server := must(net.Dial("tcp", must(http.ReadRequest(bufio.NewReader(client))).Host))
	must(io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"))
	go io.Copy(server, client)
	_, _ = io.Copy(client, server)
}
