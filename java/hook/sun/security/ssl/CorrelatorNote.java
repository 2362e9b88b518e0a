package sun.security.ssl;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * What the probes are told of one TLS record, in one write to /dev/null. Numbers are little-endian.
 *
 * <pre>
 *  0..8   "corrTLS1"
 *  8..16  the id of the cipher, which is never 0
 * 16..24  the record's sequence number under that cipher
 * 24..32  the last bytes of the record as it is on the wire, which tie it to its socket
 * 32..40  0 if it was decrypted, and 1 if it was encrypted
 * 40..    its application data, if it has any
 * </pre>
 */
final class CorrelatorNote {
    static final long READ = 0;
    static final long WRITE = 1;

    private static final byte[] MAGIC = "corrTLS1".getBytes(StandardCharsets.US_ASCII);
    private static final int ID = 8;
    private static final int SEQUENCE = 16;
    private static final int TAIL = 24;
    private static final int FLOW = 32;
    private static final int HEADER = 40;

    /** A full record, with room for the type and padding of TLS 1.3. */
    private static final int USUAL_CONTENT = 16 * 1024 + 256;

    /** Notes to use again. One for each thread would be too many where threads are virtual. */
    private static final AtomicReferenceArray<CorrelatorNote> SPARE = new AtomicReferenceArray<>(64);

    /** Unlike a channel, a stream is not closed when a thread that uses it is interrupted. */
    private static final FileOutputStream SINK = openSink();

    private final ByteBuffer bytes;
    private int length;

    private CorrelatorNote(int capacity) {
        bytes = ByteBuffer.allocate(HEADER + capacity).order(ByteOrder.LITTLE_ENDIAN).put(MAGIC);
    }

    /** Starts a note with a copy of what remains in {@code content}, which is left as it is. */
    static CorrelatorNote of(ByteBuffer content) {
        int length = content.remaining();
        CorrelatorNote note = SPARE.getAndSet(slot(), null);
        if (note == null || note.bytes.capacity() < HEADER + length) {
            note = new CorrelatorNote(Math.max(length, USUAL_CONTENT));
        }
        content.duplicate().get(note.bytes.array(), HEADER, length);
        note.length = length;
        return note;
    }

    /** Takes off the padding and the true content type that end a record of TLS 1.3, and gives that type. */
    byte removeInnerType() {
        byte type = 0;
        while (type == 0 && length > 0) {
            length--;
            type = bytes.get(HEADER + length);
        }
        return type;
    }

    void removeContent() {
        length = 0;
    }

    /** The last eight bytes before the limit, as {@link #send} takes them. */
    static long tail(ByteBuffer record) {
        long tail = record.getLong(record.limit() - Long.BYTES);
        return record.order() == ByteOrder.LITTLE_ENDIAN ? tail : Long.reverseBytes(tail);
    }

    /** Writes the note, which must not be used afterwards. */
    void send(long id, long sequence, long tail, long flow) throws IOException {
        bytes.putLong(ID, id).putLong(SEQUENCE, sequence).putLong(TAIL, tail).putLong(FLOW, flow);
        SINK.write(bytes.array(), 0, HEADER + length);
        SPARE.setRelease(slot(), this);
    }

    private static int slot() {
        return Math.floorMod(System.identityHashCode(Thread.currentThread()), SPARE.length());
    }

    private static FileOutputStream openSink() {
        File sink = new File("/dev/null");
        try {
            // In a root that lacks the device, the plaintext would go to a file of that name.
            if (!sink.exists() || sink.isFile()) {
                throw new IOException("/dev/null is not a device");
            }
            return new FileOutputStream(sink);
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
    }
}
