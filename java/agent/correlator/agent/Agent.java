package correlator.agent;

import java.io.File;
import java.io.RandomAccessFile;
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

    private static final long SIGN_POSITION = 0x636f7272;

    /** Never closed: the jar, open at that position, shows correlator that the agent works in this JVM. */
    private static RandomAccessFile sign;

    private static volatile boolean hasFailed;

    private Agent() {}

    /** A second call does nothing. */
    public static synchronized void install(Instrumentation instrumentation) throws Exception {
        if (Injector.isDone()) {
            return;
        }
        File file = new File(Agent.class.getProtectionDomain().getCodeSource().getLocation().toURI());
        Class<?>[] classes = new Class<?>[RECORD_LAYER.size()];
        for (int i = 0; i < classes.length; i++) {
            classes[i] = Class.forName(RECORD_LAYER.get(i).replace('/', '.'), false, null);
        }
        try (JarFile jar = new JarFile(file)) {
            Injector.inject(instrumentation, jar, classes[0]);
        }
        // The transformer stays, or another agent's retransformation would undo the change.
        instrumentation.addTransformer(new Agent(), true);
        instrumentation.retransformClasses(classes);
        if (!hasFailed) {
            sign = new RandomAccessFile(file, "r");
            sign.seek(SIGN_POSITION);
        }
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
            hasFailed = true;
            Start.complain("left " + name + " unchanged", cause);
            return null;
        }
    }
}
