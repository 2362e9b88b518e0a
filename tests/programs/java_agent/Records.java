import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP_AGAIN;

import java.io.ByteArrayOutputStream;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.FutureTask;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/**
 * Talks to itself with each kind of cipher, and changes keys halfway. For each direction of a TLS connection it
 * prints a name, the data, and the last eight bytes of each encrypted record. It also talks over DTLS.
 *
 * <p>With the argument "pause" it first uses TLS, prints "paused" and waits for a line.
 */
public final class Records {
    private static final List<String> SUITES = List.of(
            "TLS_AES_128_GCM_SHA256",
            "TLS_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA");
    private static final Random RANDOM = new Random(1);

    public static void main(String[] arguments) throws Exception {
        SSLContext context = Program.context("TLS");
        if (List.of(arguments).contains("pause")) {
            overEngines(context, parameters(SUITES.get(0)), false, 100);
            System.out.println("paused");
            System.in.read();
        }
        for (String suite : SUITES) {
            print(suite + "/socket", overSockets(context, parameters(suite)));
            // The agent must work on an interrupted thread, and leave it so.
            Thread.currentThread().interrupt();
            print(suite + "/heap", overEngines(context, parameters(suite), false, 20_000));
            print(suite + "/direct", overEngines(context, parameters(suite), true, 20_000));
            Program.require(Thread.interrupted(), "the interruption was lost");
            System.gc();
        }
        var datagrams = new SSLParameters(new String[] {SUITES.get(2)}, new String[] {"DTLSv1.2"});
        datagrams.setEnableRetransmissions(false);
        overEngines(Program.context("DTLS"), datagrams, false, 100);
    }

    private static SSLParameters parameters(String suite) {
        return new SSLParameters(new String[] {suite}, new String[] {isTls12(suite) ? "TLSv1.2" : "TLSv1.3"});
    }

    private static boolean isTls12(String suite) {
        return suite.contains("_WITH_");
    }

    /** What one end has sent, before and after encryption. */
    private static final class Sent {
        final ByteArrayOutputStream data = new ByteArrayOutputStream();
        final ByteArrayOutputStream wire = new ByteArrayOutputStream();

        /** It ends with zeros, which must not be taken for padding. */
        byte[] more(int length) {
            byte[] bytes = new byte[length];
            RANDOM.nextBytes(bytes);
            Arrays.fill(bytes, length - 3, length, (byte) 0);
            data.writeBytes(bytes);
            return bytes;
        }
    }

    private static void print(String name, List<Sent> ends) {
        for (Sent end : ends) {
            var line = new StringBuilder(name).append(' ').append(hex(end.data.toByteArray()));
            ByteBuffer wire = ByteBuffer.wrap(end.wire.toByteArray());
            boolean hasChangedCipher = false;
            while (wire.hasRemaining()) {
                byte type = wire.get();
                byte[] record = new byte[wire.getInt() & 0xffff];
                wire.get(record);
                if (isTls12(name) ? hasChangedCipher : type == 23) {
                    line.append(' ').append(hex(Arrays.copyOfRange(record, record.length - 8, record.length)));
                }
                hasChangedCipher |= type == 20;
            }
            System.out.println(line);
        }
    }

    private static String hex(byte[] bytes) {
        var text = new StringBuilder();
        for (byte value : bytes) {
            text.append(Character.forDigit(value >> 4 & 15, 16)).append(Character.forDigit(value & 15, 16));
        }
        return text.toString();
    }

    private static List<Sent> overSockets(SSLContext context, SSLParameters parameters) throws Exception {
        Sent asked = new Sent();
        Sent echoed = new Sent();
        try (var listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                var near = new Socket(listener.getInetAddress(), listener.getLocalPort());
                var far = listener.accept()) {
            SSLSocket client = secure(context, near, asked, parameters, true);
            SSLSocket server = secure(context, far, echoed, parameters, false);
            var echo = new FutureTask<Void>(() -> {
                for (int round = 0; round < 2; round++) {
                    byte[] bytes = server.getInputStream().readNBytes(20_000);
                    echoed.data.writeBytes(bytes);
                    server.getOutputStream().write(bytes);
                }
                Program.require(server.getInputStream().read() == -1, "the client sent too much");
                if (!server.isOutputShutdown()) {
                    server.shutdownOutput();
                }
                return null;
            });
            new Thread(echo).start();
            for (int round = 0; round < 2; round++) {
                client.startHandshake();
                byte[] bytes = asked.more(20_000);
                client.getOutputStream().write(bytes);
                Program.require(Arrays.equals(client.getInputStream().readNBytes(20_000), bytes), "a wrong echo");
            }
            client.shutdownOutput();
            Program.require(client.getInputStream().read() == -1, "the server sent too much");
            echo.get();
        }
        return List.of(asked, echoed);
    }

    private static SSLSocket secure(
            SSLContext context, Socket socket, Sent sent, SSLParameters parameters, boolean isClient)
            throws IOException {
        OutputStream tap = new FilterOutputStream(socket.getOutputStream()) {
            @Override
            public void write(byte[] bytes, int offset, int length) throws IOException {
                sent.wire.write(bytes, offset, length);
                out.write(bytes, offset, length);
            }
        };
        Socket tapped = new Socket() {
            @Override
            public OutputStream getOutputStream() {
                return tap;
            }

            @Override
            public InputStream getInputStream() throws IOException {
                return socket.getInputStream();
            }

            @Override
            public boolean isConnected() {
                return true;
            }

            @Override
            public void shutdownOutput() {}

            @Override
            public void shutdownInput() {}
        };
        var secured = (SSLSocket) context.getSocketFactory().createSocket(tapped, "127.0.0.1", 0, false);
        secured.setUseClientMode(isClient);
        secured.setSSLParameters(parameters);
        return secured;
    }

    private static List<Sent> overEngines(SSLContext context, SSLParameters parameters, boolean isDirect, int length)
            throws IOException {
        End client = new End(context, parameters, true, isDirect);
        End server = new End(context, parameters, false, isDirect);
        for (int round = 0; round < 2; round++) {
            client.engine.beginHandshake();
            settle(client, server);
            client.unsent = ByteBuffer.wrap(client.sent.more(length));
            server.unsent = ByteBuffer.wrap(server.sent.more(length));
            settle(client, server);
        }
        client.engine.closeOutbound();
        settle(client, server);
        Program.require(server.received.flip().equals(ByteBuffer.wrap(client.sent.data.toByteArray())), "wrong data");
        Program.require(client.received.flip().equals(ByteBuffer.wrap(server.sent.data.toByteArray())), "wrong data");
        return List.of(client.sent, server.sent);
    }

    private static void settle(End client, End server) throws IOException {
        boolean isBusy = true;
        while (isBusy) {
            isBusy = client.step(server) | server.step(client);
        }
    }

    private static final class End {
        final Sent sent = new Sent();
        final SSLEngine engine;
        final ByteBuffer outgoing;
        final ByteBuffer received;
        ByteBuffer unsent = ByteBuffer.allocate(0);

        End(SSLContext context, SSLParameters parameters, boolean isClient, boolean isDirect) {
            engine = context.createSSLEngine();
            engine.setUseClientMode(isClient);
            engine.setSSLParameters(parameters);
            outgoing = isDirect ? ByteBuffer.allocateDirect(1 << 17) : ByteBuffer.allocate(1 << 17);
            // A buffer's byte order is the program's choice.
            outgoing.order(isClient ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN);
            received = isDirect ? ByteBuffer.allocateDirect(1 << 17) : ByteBuffer.allocate(1 << 17);
        }

        /** Writes a record and reads one, as far as it can, and says whether anything happened. */
        boolean step(End peer) throws IOException {
            // DTLS takes a write while it waits for a sign that it should repeat itself.
            boolean isWaiting = List.of(NEED_UNWRAP, NEED_UNWRAP_AGAIN).contains(engine.getHandshakeStatus());
            byte[] written = new byte[isWaiting ? 0 : engine.wrap(unsent, outgoing).bytesProduced()];
            outgoing.duplicate().position(outgoing.position() - written.length).get(written);
            sent.wire.writeBytes(written);
            boolean isBusy = written.length > 0 || engine.getHandshakeStatus() == NEED_UNWRAP_AGAIN;
            isBusy |= engine.unwrap(peer.outgoing.flip(), received).bytesConsumed() > 0;
            peer.outgoing.compact();
            for (Runnable task = engine.getDelegatedTask(); task != null; task = engine.getDelegatedTask()) {
                task.run();
                isBusy = true;
            }
            return isBusy;
        }
    }
}
