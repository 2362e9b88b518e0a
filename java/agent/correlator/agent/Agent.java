package correlator.agent;

import java.io.File;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.List;
import java.util.jar.JarFile;

/**
 * Lets correlator read a JVM's TLS, which has no native function to attach to.
 *
 * <p>The record layer that SSLSocket and SSLEngine share is made to call {@code CorrelatorHook}. No class of
 * JSSE is initialized here, since the program may yet set the system properties that they read.
 */
public final class Agent implements ClassFileTransformer {
    /** The classes that encrypt and decrypt the records of TLS. DTLS decrypts elsewhere. */
    private static final List<String> RECORD_LAYER = List.of(
            "sun/security/ssl/OutputRecord",
            "sun/security/ssl/SSLEngineInputRecord",
            "sun/security/ssl/SSLSocketInputRecord");

    /** Never closed: its descriptor shows correlator that this JVM has the agent. */
    private static JarFile jar;

    private Agent() {}

    /** The entry point for {@code -javaagent}. */
    public static void premain(String options, Instrumentation instrumentation) {
        agentmain(options, instrumentation);
    }

    /** The entry point in a running JVM. A second call does nothing. */
    public static synchronized void agentmain(String options, Instrumentation instrumentation) {
        try {
            if (!Injector.isDone()) {
                install(instrumentation);
            }
        } catch (Exception | LinkageError cause) {
            // An agent that throws would stop the JVM from starting.
            complain("cannot start", cause);
        }
    }

    private static void install(Instrumentation instrumentation) throws Exception {
        jar = new JarFile(new File(Agent.class.getProtectionDomain().getCodeSource().getLocation().toURI()));
        Class<?>[] classes = new Class<?>[RECORD_LAYER.size()];
        for (int i = 0; i < classes.length; i++) {
            classes[i] = Class.forName(RECORD_LAYER.get(i).replace('/', '.'), false, null);
        }
        Injector.inject(instrumentation, jar, classes[0]);
        // The transformer stays, or another agent's retransformation would undo the change.
        instrumentation.addTransformer(new Agent(), true);
        instrumentation.retransformClasses(classes);
    }

    @Override
    public byte[] transform(
            ClassLoader loader, String name, Class<?> loaded, ProtectionDomain domain, byte[] bytes) {
        if (loader != null || name == null || !RECORD_LAYER.contains(name)) {
            return null;
        }
        try {
            return Patcher.patch(bytes);
        } catch (UnexpectedClass cause) {
            complain("left " + name + " unchanged", cause);
            return null;
        }
    }

    private static void complain(String what, Throwable cause) {
        Throwable reason = cause.getCause() == null ? cause : cause.getCause();
        System.err.println("correlator-agent: " + what + ", so TLS will not be read: " + reason);
    }
}
