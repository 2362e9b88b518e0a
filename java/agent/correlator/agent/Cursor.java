package correlator.agent;

import java.nio.charset.StandardCharsets;

/** Reads big-endian numbers from a part of a class file, and never beyond that part. */
final class Cursor {
    private final byte[] bytes;
    private final int end;
    private int position;

    Cursor(byte[] bytes) {
        this(bytes, 0, bytes.length);
    }

    private Cursor(byte[] bytes, int position, int end) {
        this.bytes = bytes;
        this.position = position;
        this.end = end;
    }

    /** The offset from the start of the file. */
    int position() {
        return position;
    }

    boolean hasMore() {
        return position < end;
    }

    void skip(long length) throws UnexpectedClass {
        if (length < 0 || length > end - position) {
            throw new UnexpectedClass("a length does not fit at byte " + position);
        }
        position += (int) length;
    }

    /** Passes over the next bytes, and gives a cursor for them alone. */
    Cursor take(int length) throws UnexpectedClass {
        skip(length);
        return new Cursor(bytes, position - length, position);
    }

    int u1() throws UnexpectedClass {
        skip(1);
        return bytes[position - 1] & 0xff;
    }

    int u2() throws UnexpectedClass {
        return u1() << 8 | u1();
    }

    int s4() throws UnexpectedClass {
        return u2() << 16 | u2();
    }

    /** Text is only compared with ASCII names, so it need not be decoded. */
    String text(int length) throws UnexpectedClass {
        skip(length);
        return new String(bytes, position - length, length, StandardCharsets.ISO_8859_1);
    }
}
