package correlator.agent;

import java.io.IOException;
import java.io.InputStream;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.jar.JarFile;

/**
 * Defines the hook's classes inside JSSE's package, whose types are private to it.
 *
 * <p>That needs the package to be opened. The agent shares its module with the whole class path, so the
 * package is opened to the module of this class loader instead, and the program gains no access.
 */
final class Injector extends ClassLoader {
    private static final String PACKAGE = "sun.security.ssl";
    private static final String HOOK = PACKAGE + ".CorrelatorHook";

    /** Each comes after those that it uses. */
    private static final List<String> CLASSES =
            List.of(PACKAGE + ".CorrelatorId", PACKAGE + ".CorrelatorNote", HOOK);

    /** The only class in the loader's module. */
    public static final class Insider {
        private Insider() {}

        public static Lookup lookup() {
            return MethodHandles.lookup();
        }
    }

    private Injector() {
        super(null);
    }

    static boolean isDone() {
        try {
            Class.forName(HOOK, false, null);
            return true;
        } catch (ClassNotFoundException absent) {
            return false;
        }
    }

    /** Defines the classes beside {@code neighbour}, and initializes them so that they cannot fail later. */
    static void inject(Instrumentation instrumentation, JarFile jar, Class<?> neighbour)
            throws IOException, ReflectiveOperationException {
        byte[] bytes = read(jar, Insider.class.getName());
        Class<?> insider = new Injector().defineClass(null, bytes, 0, bytes.length);
        Map<String, Set<Module>> opens = Map.of(PACKAGE, Set.of(insider.getModule()));
        instrumentation.redefineModule(neighbour.getModule(), Set.of(), Map.of(), opens, Set.of(), Map.of());
        Lookup outside = (Lookup) insider.getMethod("lookup").invoke(null);
        Lookup inside = MethodHandles.privateLookupIn(neighbour, outside);
        for (String name : CLASSES) {
            inside.defineClass(read(jar, name));
            Class.forName(name, true, null);
        }
    }

    private static byte[] read(JarFile jar, String name) throws IOException {
        try (InputStream entry = jar.getInputStream(jar.getEntry(name.replace('.', '/') + ".class"))) {
            return entry.readAllBytes();
        }
    }
}
