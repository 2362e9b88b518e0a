package correlator.agent;

import java.lang.instrument.Instrumentation;

/**
 * The agent's entry points. An agent that cannot be loaded, or that throws, stops the JVM from starting. So this
 * class is compiled for Java 8, which {@code JAVA_TOOL_OPTIONS} may reach too, and loads the rest by name.
 */
public final class Start {
    private Start() {}

    /** For {@code -javaagent}. */
    public static void premain(String options, Instrumentation instrumentation) {
        agentmain(options, instrumentation);
    }

    /** For a running JVM. */
    public static void agentmain(String options, Instrumentation instrumentation) {
        try {
            Class<?> agent = Class.forName("correlator.agent.Agent");
            agent.getMethod("install", Instrumentation.class).invoke(null, instrumentation);
        } catch (UnsupportedClassVersionError cause) {
            complain("needs Java 11 or later", cause);
        } catch (Exception | LinkageError cause) {
            complain("cannot start", cause);
        }
    }

    static void complain(String what, Throwable cause) {
        Throwable reason = cause;
        while (reason.getCause() != null) {
            reason = reason.getCause();
        }
        System.err.println("correlator-agent: " + what + ", so TLS will not be read: " + reason);
    }
}
