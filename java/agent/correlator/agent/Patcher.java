package correlator.agent;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Turns each call of a cipher's {@code encrypt} or {@code decrypt} into a call of the hook.
 *
 * <p>The hook takes the cipher as its first argument, so the new instruction has the same length and the same
 * effect on the stack. No offset or stack map changes. No member is added, which a loaded class forbids.
 */
final class Patcher {
    private static final int MAGIC = 0xcafebabe;
    private static final int POOL_COUNT_OFFSET = 8;
    private static final String HOOK = "sun/security/ssl/CorrelatorHook";

    private enum Target {
        ENCRYPT("sun/security/ssl/SSLCipher$SSLWriteCipher", "encrypt", "(BLjava/nio/ByteBuffer;)I"),
        DECRYPT(
                "sun/security/ssl/SSLCipher$SSLReadCipher",
                "decrypt",
                "(BLjava/nio/ByteBuffer;[B)Lsun/security/ssl/Plaintext;");

        final String owner;
        final String method;
        final String descriptor;

        Target(String owner, String method, String descriptor) {
            this.owner = owner;
            this.method = method;
            this.descriptor = descriptor;
        }

        String hookDescriptor() {
            return "(L" + owner + ";" + descriptor.substring(1);
        }
    }

    private Patcher() {}

    /** Gives a changed copy, if the whole file is well formed and has a call to change. */
    static byte[] patch(byte[] original) throws UnexpectedClass {
        Cursor file = new Cursor(original);
        if (file.s4() != MAGIC) {
            throw new UnexpectedClass("not a class file");
        }
        file.skip(4); // The version.
        ConstantPool pool = new ConstantPool(file);
        int poolEnd = file.position();

        ByteBuffer copy = ByteBuffer.wrap(original.clone());
        int[] hooks = new int[Target.values().length];
        for (Cursor operand : virtualCalls(file, pool)) {
            int opcodeOffset = operand.position() - 1;
            int callee = operand.u2();
            for (Target target : Target.values()) {
                if (pool.isMethod(callee, target.owner, target.method, target.descriptor)) {
                    int which = target.ordinal();
                    if (hooks[which] == 0) {
                        hooks[which] = pool.addMethod(HOOK, target.method, target.hookDescriptor());
                    }
                    copy.put(opcodeOffset, (byte) Instructions.INVOKESTATIC);
                    copy.putShort(opcodeOffset + 1, (short) hooks[which]);
                }
            }
        }
        byte[] added = pool.added();
        if (added.length == 0) {
            throw new UnexpectedClass("it calls no cipher in the known way");
        }
        copy.putShort(POOL_COUNT_OFFSET, (short) pool.count());
        return ByteBuffer.allocate(original.length + added.length)
                .put(copy.array(), 0, poolEnd)
                .put(added)
                .put(copy.array(), poolEnd, original.length - poolEnd)
                .array();
    }

    /** Reads all that follows the constants (JVMS 4.1). */
    private static List<Cursor> virtualCalls(Cursor file, ConstantPool pool) throws UnexpectedClass {
        file.skip(6); // The flags, the class and its superclass.
        file.skip(2L * file.u2()); // The interfaces.
        for (int fields = file.u2(); fields > 0; fields--) {
            file.skip(6); // The flags, the name and the descriptor.
            readAttributes(file, pool);
        }
        List<Cursor> calls = new ArrayList<>();
        for (int methods = file.u2(); methods > 0; methods--) {
            file.skip(6);
            Cursor code = readAttributes(file, pool);
            if (code != null) {
                code.skip(4); // The sizes of the stack and of the locals.
                calls.addAll(Instructions.virtualCalls(code.take(code.s4())));
            }
        }
        readAttributes(file, pool);
        if (file.hasMore()) {
            throw new UnexpectedClass("bytes follow the end of the class");
        }
        return calls;
    }

    /** Passes over a list of attributes, and gives the one that holds code, or null. */
    private static Cursor readAttributes(Cursor file, ConstantPool pool) throws UnexpectedClass {
        Cursor code = null;
        for (int attributes = file.u2(); attributes > 0; attributes--) {
            String name = pool.text(file.u2());
            Cursor content = file.take(file.s4());
            if (name.equals("Code")) {
                code = content;
            }
        }
        return code;
    }
}
