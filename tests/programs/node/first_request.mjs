// Makes one tool call over HTTPS, to the port on its command line, as soon as Node can.

import https from "node:https";

const params = { name: "echo", _meta: { traceparent: `00-${"1".repeat(32)}-${"2".repeat(16)}-01` } };
const options = { method: "POST", agent: false, headers: { "content-type": "application/json" } };
https
  .request(`https://127.0.0.1:${process.argv[2]}/mcp`, options, (response) => response.resume())
  .end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }));
