package sun.security.ssl;

import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Gives each cipher a number of its own, since a loaded class cannot be given a field.
 *
 * <p>An instance is a weak key. The table has one for each cipher that is alive, and those of dead ciphers
 * are removed whenever a new one comes. Looking one up takes no lock.
 */
final class CorrelatorId extends WeakReference<Object> {
    private static final ConcurrentHashMap<CorrelatorId, Long> IDS = new ConcurrentHashMap<>();
    private static final ReferenceQueue<Object> DEAD = new ReferenceQueue<>();
    private static final AtomicLong COUNTER = new AtomicLong(randomStart());

    /** It is odd, so multiplying by it scatters the counter's values and never makes two the same. */
    private static final long SCATTER = 0x9e3779b97f4a7c15L;

    private final int hash;

    private CorrelatorId(Object cipher, ReferenceQueue<Object> queue) {
        super(cipher, queue);
        hash = System.identityHashCode(cipher);
    }

    /** JSSE uses a cipher on one thread at a time, so two threads never race to name it. */
    static long of(Object cipher) {
        Long known = IDS.get(new CorrelatorId(cipher, null));
        if (known != null) {
            return known;
        }
        for (Reference<?> dead = DEAD.poll(); dead != null; dead = DEAD.poll()) {
            IDS.remove(dead);
        }
        long id = 0;
        while (id == 0) {
            id = COUNTER.incrementAndGet() * SCATTER;
        }
        IDS.put(new CorrelatorId(cipher, DEAD), id);
        return id;
    }

    /** SecureRandom would load the security providers before the program has configured them. */
    private static long randomStart() {
        try (DataInputStream random = new DataInputStream(new FileInputStream("/dev/urandom"))) {
            return random.readLong();
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }

    @Override
    public int hashCode() {
        return hash;
    }

    @Override
    public boolean equals(Object other) {
        if (other == this) {
            return true;
        }
        Object cipher = get();
        return cipher != null && other instanceof CorrelatorId && ((CorrelatorId) other).get() == cipher;
    }
}
