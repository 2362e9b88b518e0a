package correlator.agent;

import java.util.ArrayList;
import java.util.List;

/** Walks a method's instructions (JVMS 6.5), so that an operand is never taken for an opcode. */
final class Instructions {
    static final int INVOKEVIRTUAL = 0xb6;
    static final int INVOKESTATIC = 0xb8;
    private static final int IINC = 0x84;
    private static final int TABLESWITCH = 0xaa;
    private static final int LOOKUPSWITCH = 0xab;
    private static final int WIDE = 0xc4;

    /** The bytes of operands of each opcode, sixteen opcodes to a row. A dash means that they vary. */
    private static final String OPERANDS = ""
            + "0000000000000000"
            + "1212211111000000"
            + "0000000000000000"
            + "0000001111100000"
            + "0000000000000000"
            + "0000000000000000"
            + "0000000000000000"
            + "0000000000000000"
            + "0000200000000000"
            + "0000000002222222"
            + "2222222221--0000"
            + "0022222224421200"
            + "2200-32244";

    private Instructions() {}

    /** A cursor on the operand of each {@code invokevirtual}. */
    static List<Cursor> virtualCalls(Cursor code) throws UnexpectedClass {
        List<Cursor> calls = new ArrayList<>();
        int start = code.position();
        while (code.hasMore()) {
            int opcode = code.u1();
            if (opcode == INVOKEVIRTUAL) {
                calls.add(code.take(2));
            } else if (opcode == TABLESWITCH || opcode == LOOKUPSWITCH) {
                // The operands are aligned to four bytes within the method, and start with the default.
                code.skip(((start - code.position()) & 3) + 4);
                skipCases(code, opcode);
            } else if (opcode == WIDE) {
                code.skip(code.u1() == IINC ? 4 : 2);
            } else if (opcode < OPERANDS.length()) {
                code.skip(OPERANDS.charAt(opcode) - '0');
            } else {
                throw new UnexpectedClass("unknown opcode " + opcode);
            }
        }
        return calls;
    }

    private static void skipCases(Cursor code, int opcode) throws UnexpectedClass {
        if (opcode == LOOKUPSWITCH) {
            code.skip(8L * code.s4());
        } else {
            long low = code.s4();
            long high = code.s4();
            code.skip(4 * (high - low + 1));
        }
    }
}
