package sun.security.ssl;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.util.concurrent.atomic.AtomicBoolean;
import sun.security.ssl.SSLCipher.SSLReadCipher;
import sun.security.ssl.SSLCipher.SSLWriteCipher;

/**
 * What the record layer calls in place of a cipher's own methods.
 *
 * <p>Each method calls the cipher exactly once, and passes on its result or its exception. Any other failure
 * only loses a note, which correlator sees as a gap in the sequence numbers.
 */
final class CorrelatorHook {
    private static final byte CHANGE_CIPHER_SPEC = 20;
    private static final byte APPLICATION_DATA = 23;
    private static final AtomicBoolean HAS_COMPLAINED = new AtomicBoolean();

    private CorrelatorHook() {}

    static int encrypt(SSLWriteCipher cipher, byte type, ByteBuffer record) {
        CorrelatorNote note = null;
        long sequence = 0;
        try {
            if (!cipher.isNullCipher() && !cipher.protocolVersion.isDTLS) {
                sequence = next(cipher.authenticator);
                // The record is encrypted in place, so its plaintext must be copied first.
                note = CorrelatorNote.of(record);
            }
        } catch (Throwable cause) {
            complain(cause);
        }
        int length = cipher.encrypt(type, record);
        try {
            if (note != null) {
                byte trueType = cipher.protocolVersion.useTLS13PlusSpec() ? note.removeInnerType() : type;
                if (trueType != APPLICATION_DATA) {
                    note.removeContent();
                }
                long tail = CorrelatorNote.tail(record);
                note.send(CorrelatorId.of(cipher), sequence, tail, CorrelatorNote.WRITE);
            }
        } catch (Throwable cause) {
            complain(cause);
        }
        return length;
    }

    static Plaintext decrypt(SSLReadCipher cipher, byte type, ByteBuffer record, byte[] explicitSequence)
            throws GeneralSecurityException {
        boolean isWanted = false;
        long sequence = 0;
        long tail = 0;
        try {
            if (isEncrypted(cipher, type) && record.remaining() >= Long.BYTES) {
                sequence = next(cipher.authenticator);
                tail = CorrelatorNote.tail(record);
                isWanted = true;
            }
        } catch (Throwable cause) {
            complain(cause);
        }
        Plaintext plaintext = cipher.decrypt(type, record, explicitSequence);
        try {
            if (isWanted) {
                CorrelatorNote note = CorrelatorNote.of(plaintext.fragment);
                if (plaintext.contentType != APPLICATION_DATA) {
                    note.removeContent();
                }
                note.send(CorrelatorId.of(cipher), sequence, tail, CorrelatorNote.READ);
            }
        } catch (Throwable cause) {
            complain(cause);
        }
        return plaintext;
    }

    /** The ciphers of TLS 1.3 let a ChangeCipherSpec pass, which is sent in the clear and has no number. */
    private static boolean isEncrypted(SSLReadCipher cipher, byte type) {
        return !cipher.isNullCipher()
                && !(type == CHANGE_CIPHER_SPEC && cipher.protocolVersion.useTLS13PlusSpec());
    }

    private static long next(Authenticator authenticator) {
        return ByteBuffer.wrap(authenticator.sequenceNumber()).getLong();
    }

    private static void complain(Throwable cause) {
        try {
            if (!HAS_COMPLAINED.getAndSet(true)) {
                System.err.println("correlator-agent: some TLS will not be read: " + cause);
            }
        } catch (Throwable again) {
            // With no memory or stack left even for that, the program still comes first.
        }
    }
}
