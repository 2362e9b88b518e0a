import com.sun.net.httpserver.HttpsConfigurator;
import com.sun.net.httpserver.HttpsServer;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/**
 * MCP over JSSE. README.md describes the command line. The server speaks only HTTP/1.1; JettyProgram has both.
 *
 * <p>The client uses HttpClient, and so SSLEngine. With -Dsockets=true it uses HttpsURLConnection, and so
 * SSLSocket and HTTP/1.1.
 */
public final class Program {
    private static final AtomicLong LAST_ID = new AtomicLong();

    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 1 && arguments[0].equals("server")) {
            serve();
        } else if (arguments.length > 3 && arguments[0].equals("client")) {
            var steps = List.of(arguments).subList(3, arguments.length).iterator();
            new Client(context("TLS"), URI.create(arguments[1]), arguments[2]).take(steps);
        } else {
            throw new IllegalArgumentException("usage: server | client URL http1|http2 STEP...");
        }
        System.exit(0);
    }

    /** Trusts the authority, and has the server's key. */
    static SSLContext context(String protocol) throws Exception {
        Path directory = Path.of(System.getenv("TEST_CERTIFICATES"));
        String pem = Files.readString(directory.resolve("server.key")).replaceAll("-----.*-----", "");
        var encoded = new PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(pem));
        Certificate[] chain = {certificate(directory.resolve("server.pem"))};
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setKeyEntry("server", KeyFactory.getInstance("EC").generatePrivate(encoded), new char[0], chain);
        store.setCertificateEntry("authority", certificate(directory.resolve("authority.pem")));
        var keys = KeyManagerFactory.getInstance("SunX509");
        keys.init(store, new char[0]);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        SSLContext context = SSLContext.getInstance(protocol);
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    private static Certificate certificate(Path file) throws Exception {
        var bytes = new ByteArrayInputStream(Files.readAllBytes(file));
        return CertificateFactory.getInstance("X.509").generateCertificate(bytes);
    }

    private static void serve() throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpsServer server = HttpsServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.setHttpsConfigurator(new HttpsConfigurator(context("TLS")));
        server.setExecutor(Executors.newCachedThreadPool());
        server.createContext("/", exchange -> {
            byte[] reply = answer(exchange.getRequestBody().readAllBytes(), exchange.getResponseHeaders()::set);
            exchange.sendResponseHeaders(200, reply.length);
            exchange.getResponseBody().write(reply);
            exchange.close();
        });
        server.start();
        announceAndWait(server.getAddress().getPort());
    }

    static void announceAndWait(int port) throws IOException {
        System.out.println("https://127.0.0.1:" + port + "/mcp");
        System.in.transferTo(OutputStream.nullOutputStream());
    }

    static byte[] answer(byte[] body, BiConsumer<String, String> setHeader) {
        String call = new String(body, StandardCharsets.UTF_8);
        setHeader.accept("content-type", "application/json");
        String result;
        if (field(call, "method").equals("initialize")) {
            setHeader.accept("mcp-session-id", UUID.randomUUID().toString());
            result = "{'protocolVersion':'" + field(call, "protocolVersion") + "'}";
        } else {
            result = "{'content':[{'type':'text','text':'" + field(call, "message") + "'}]}";
        }
        return json("{'result':" + result + ",'jsonrpc':'2.0','id':" + field(call, "id") + "}");
    }

    private static byte[] json(String withApostrophes) {
        return withApostrophes.replace('\'', '"').getBytes(StandardCharsets.UTF_8);
    }

    /** The JDK has no JSON parser. In these programs' messages no name repeats, and no value has an escape. */
    private static String field(String json, String name) {
        Matcher value = Pattern.compile("\"" + name + "\":\\s*\"?([^\",}]*)").matcher(json);
        require(value.find(), "the message has no " + name);
        return value.group(1);
    }

    static void require(boolean condition, String otherwise) {
        if (!condition) {
            throw new IllegalStateException(otherwise);
        }
    }

    private static String newTrace() {
        var random = ThreadLocalRandom.current();
        return String.format("00-%016x%016x-%016x-01", random.nextLong(), random.nextLong(), random.nextLong());
    }

    private interface Work {
        void on(Client client) throws Exception;
    }

    /** One connection. */
    private static final class Client {
        private final SSLContext context;
        private final URI url;
        private final String version;
        private final Map<String, String> headers = new HashMap<>();
        private final HttpClient.Version protocol;
        private final HttpClient http;
        private final SSLSocketFactory sockets;

        Client(SSLContext context, URI url, String version) {
            this.context = context;
            this.url = url;
            this.version = version;
            headers.put("content-type", "application/json");
            headers.put("x-version", version);
            protocol = version.equals("http2") ? HttpClient.Version.HTTP_2 : HttpClient.Version.HTTP_1_1;
            boolean usesSockets = Boolean.getBoolean("sockets");
            require(!usesSockets || version.equals("http1"), "HttpsURLConnection has no HTTP/2");
            http = usesSockets ? null : HttpClient.newBuilder().sslContext(context).version(protocol).build();
            // Idle connections are kept apart by their factory.
            sockets = context.getSocketFactory();
        }

        void take(Iterator<String> steps) throws Exception {
            var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            while (steps.hasNext()) {
                String step = steps.next();
                switch (step) {
                    case "pause":
                        System.out.println("paused");
                        input.readLine();
                        break;
                    case "stale": case "fresh":
                        runJobs(step.equals("stale"));
                        break;
                    case "large":
                        call("x".repeat(1 << 20), newTrace());
                        break;
                    case "parallel":
                        onNewConnections(16, worker -> worker.repeat(4));
                        break;
                    case "loop":
                        int count = Integer.parseInt(steps.next());
                        long start = System.nanoTime();
                        repeat(count);
                        System.out.println((System.nanoTime() - start) / 100 / count / 10.0);
                        break;
                    case "load":
                        load(input);
                        break;
                    default:
                        throw new IllegalArgumentException("unknown step " + step);
                }
            }
        }

        private void runJobs(boolean isStale) throws Exception {
            String opening = newTrace();
            headers.remove("mcp-session-id");
            send("initialize", "'protocolVersion':'2025-06-18'", opening);
            for (int job = 0; job < 2; job++) {
                String traceparent = isStale ? opening : newTrace();
                call("hello", traceparent);
                call("hello", traceparent);
            }
        }

        private void repeat(int count) throws Exception {
            for (int i = 0; i < count; i++) {
                call("hello", newTrace());
            }
        }

        private void load(BufferedReader input) throws Exception {
            var reader = Executors.newSingleThreadExecutor();
            Future<Long> end = reader.submit(() -> input.lines().count());
            reader.shutdown();
            System.out.println("loading");
            long before = LAST_ID.get();
            onNewConnections(8, worker -> {
                while (!end.isDone()) {
                    String traceparent = newTrace();
                    worker.call(traceparent.repeat(ThreadLocalRandom.current().nextInt(1, 400)), traceparent);
                }
            });
            System.out.println(LAST_ID.get() - before);
        }

        private void onNewConnections(int count, Work work) throws Exception {
            Callable<Void> task = () -> {
                work.on(new Client(context, url, version));
                return null;
            };
            var threads = Executors.newFixedThreadPool(count);
            var outcomes = threads.invokeAll(Collections.nCopies(count, task));
            threads.shutdown();
            for (Future<Void> outcome : outcomes) {
                outcome.get();
            }
        }

        private void call(String message, String traceparent) throws Exception {
            String reply = send("tools/call", "'name':'echo','arguments':{'message':'" + message + "'}", traceparent);
            require(field(reply, "text").equals(message), "the reply has another message");
        }

        private String send(String method, String parameters, String traceparent) throws Exception {
            String id = Long.toString(LAST_ID.incrementAndGet());
            byte[] body = json("{'method':'" + method + "','params':{" + parameters
                    + ",'_meta':{'traceparent':'" + traceparent + "'}},'jsonrpc':'2.0','id':" + id + "}");
            String reply = http == null ? postBySocket(body) : postByEngine(body);
            require(field(reply, "id").equals(id), "call " + id + " got the reply to another");
            return reply;
        }

        private String postByEngine(byte[] body) throws Exception {
            var request = HttpRequest.newBuilder(url).POST(HttpRequest.BodyPublishers.ofByteArray(body));
            headers.forEach(request::header);
            var response = http.send(request.build(), HttpResponse.BodyHandlers.ofString());
            require(response.version() == protocol, "the server does not speak " + version);
            keepSession(response.headers().firstValue("mcp-session-id").orElse(null));
            return response.body();
        }

        private String postBySocket(byte[] body) throws IOException {
            var connection = (HttpsURLConnection) url.toURL().openConnection();
            connection.setSSLSocketFactory(sockets);
            headers.forEach(connection::setRequestProperty);
            connection.setDoOutput(true);
            connection.getOutputStream().write(body);
            try (var reply = connection.getInputStream()) {
                keepSession(connection.getHeaderField("mcp-session-id"));
                return new String(reply.readAllBytes(), StandardCharsets.UTF_8);
            }
        }

        private void keepSession(String session) {
            if (session != null) {
                headers.put("mcp-session-id", session);
            }
        }
    }
}
