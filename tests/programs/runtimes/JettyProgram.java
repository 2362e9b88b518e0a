import java.io.IOException;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.alpn.server.ALPNServerConnectionFactory;
import org.eclipse.jetty.http2.server.HTTP2ServerConnectionFactory;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.SslConnectionFactory;
import org.eclipse.jetty.server.handler.AbstractHandler;
import org.eclipse.jetty.util.ssl.SslContextFactory;

/** Program with Jetty as its server, since the JDK's own has no HTTP/2. */
public final class JettyProgram {
    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 1 && arguments[0].equals("server")) {
            serve();
            System.exit(0);
        }
        Program.main(arguments);
    }

    private static void serve() throws Exception {
        System.setProperty("org.eclipse.jetty.util.log.announce", "false");
        System.setProperty("org.eclipse.jetty.LEVEL", "WARN");
        var tls = new SslContextFactory.Server();
        tls.setSslContext(Program.context("TLS"));
        var alpn = new ALPNServerConnectionFactory();
        alpn.setDefaultProtocol("http/1.1");
        var http = new HttpConfiguration();
        var server = new Server();
        var connector = new ServerConnector(
                server,
                new SslConnectionFactory(tls, alpn.getProtocol()),
                alpn,
                new HTTP2ServerConnectionFactory(http),
                new HttpConnectionFactory(http));
        connector.setHost("127.0.0.1");
        server.addConnector(connector);
        server.setHandler(new Answers());
        server.start();
        Program.announceAndWait(connector.getLocalPort());
    }

    private static final class Answers extends AbstractHandler {
        @Override
        public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
                throws IOException {
            byte[] reply = Program.answer(request.getInputStream().readAllBytes(), response::setHeader);
            response.setContentLength(reply.length);
            response.getOutputStream().write(reply);
            base.setHandled(true);
        }
    }
}
