package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func serve() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		log.Fatal(http.ServeTLS(listener, http.HandlerFunc(answer), certificate("server.pem"), certificate("server.key")))
	}()
	fmt.Printf("https://%s/mcp\n", listener.Addr())
	must(io.Copy(io.Discard, os.Stdin))
}

func answer(writer http.ResponseWriter, incoming *http.Request) {
	var call request
	check(json.Unmarshal(must(io.ReadAll(incoming.Body)), &call))
	outgoing := reply{Version: "2.0", ID: call.ID}
	if call.Method == "initialize" {
		writer.Header().Set("mcp-session-id", rand.Text())
		outgoing.Result.ProtocolVersion = call.Params.ProtocolVersion
	} else {
		outgoing.Result.Content = []content{{"text", call.Params.Arguments["message"]}}
	}
	if call.Params.Name == "deep" {
		moveStacks(call.ID)
	}
	writer.Header().Set("content-type", "application/json")
	must(writer.Write(must(json.Marshal(outgoing))))
}
