// A bastion on loopback, whose TLS and HTTP/2 are Node's. Its clients speak plain HTTP.
// Arguments: a file with its key and certificate, its two ports, the allowed key hash, and how to misbehave.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { Duplex } from "node:stream";
import tls from "node:tls";

const [file, backPort, frontPort, allowed, fault] = process.argv.slice(2);
const HOP = ["connection", "host", "keep-alive", "transfer-encoding", "x-test-caller", "x-test-path"];
const seen = { connections: 0, connected: false };
let session;

const options = {
  key: readFileSync(file), cert: readFileSync(file), requestCert: true, rejectUnauthorized: false,
  ALPNProtocols: fault === "no-alpn" ? undefined : ["bastion/0"],
  maxVersion: fault === "tls-1.2" ? "TLSv1.2" : "TLSv1.3",
};
const back = tls.createServer(options, (socket) => {
  socket.setNoDelay().on("error", () => {});
  const key = socket.getPeerX509Certificate()?.publicKey;
  Object.assign(seen, { type: key?.asymmetricKeyType, version: socket.getProtocol(), alpn: socket.alpnProtocol });
  seen.connections += 1;
  if (!key || createHash("sha256").update(key.export({ format: "jwk" }).x, "base64url").digest("hex") !== allowed) {
    return socket.destroy();
  }
  if (fault === "mute") return;
  if (fault === "garbage") return socket.write("HTTP/1.1 400 Bad Request\r\n\r\n");
  const createConnection = () => Duplex.from({ readable: socket, writable: socket });
  const made = http2.connect("https://backend", { createConnection, maxSessionMemory: 200 });
  made.on("error", () => {}).on("close", () => { if (session === made) seen.connected = false; });
  made.once("remoteSettings", () => {
    if (fault === "flap") return socket.destroy();
    session = made;
    seen.connected = true;
  });
});

const front = http.createServer((request, response) => {
  if (request.url === "/seen") return response.end(JSON.stringify(seen));
  if (!request.url.startsWith(`/${allowed}/`) || !seen.connected) return response.writeHead(502).end();
  const stream = session.request({
    ...Object.fromEntries(Object.entries(request.headers).filter(([name]) => !HOP.includes(name))),
    ":method": request.method,
    ":path": request.headers["x-test-path"] ?? request.url.slice(65),
    "x-forwarded-for": request.headers["x-test-caller"] ?? "192.0.2.1",
  });
  stream.on("response", ({ ":status": status, ...headers }) => stream.pipe(response.writeHead(status, headers)));
  // An early answer and its reset may come together, and Node then tells of the reset first.
  stream.on("aborted", () => setImmediate(() => response.headersSent || response.destroy()));
  stream.on("error", () => {}).on("close", () => {
    if (stream.rstCode || !response.headersSent) response.destroy();
    request.resume();
  });
  response.on("close", () => stream.close(http2.constants.NGHTTP2_CANCEL));
  if (stream.writable) request.pipe(stream);
});

back.listen(backPort, "127.0.0.1", () => front.listen(frontPort, "127.0.0.1", () => console.log("ready")));
process.stdin.on("end", () => process.exit()).resume();
