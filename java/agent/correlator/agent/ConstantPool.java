package correlator.agent;

import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;

/** The constants of a class file (JVMS 4.4), and those that are to follow them. */
final class ConstantPool {
    private static final int UTF8 = 1;
    private static final int CLASS = 7;
    private static final int METHOD = 10;
    private static final int NAME_AND_TYPE = 12;
    private static final int MAX_COUNT = 0xffff;

    private final int[] tags;
    private final int[] firsts;
    private final int[] seconds;
    private final String[] texts;
    private final ByteArrayOutputStream added = new ByteArrayOutputStream();
    private int count;

    ConstantPool(Cursor file) throws UnexpectedClass {
        count = file.u2();
        tags = new int[count];
        firsts = new int[count];
        seconds = new int[count];
        texts = new String[count];
        for (int i = 1; i < count; i++) {
            tags[i] = file.u1();
            switch (tags[i]) {
                case UTF8:
                    texts[i] = file.text(file.u2());
                    break;
                case CLASS: case 8: case 16: case 19: case 20:
                    firsts[i] = file.u2();
                    break;
                case 3: case 4: case 9: case METHOD: case 11: case NAME_AND_TYPE: case 17: case 18:
                    firsts[i] = file.u2();
                    seconds[i] = file.u2();
                    break;
                case 5: case 6:
                    // A long or a double takes two indexes.
                    file.skip(8);
                    i++;
                    break;
                case 15:
                    file.skip(3);
                    break;
                default:
                    throw new UnexpectedClass("unknown kind of constant " + tags[i]);
            }
        }
    }

    String text(int index) throws UnexpectedClass {
        return texts[checked(index, UTF8)];
    }

    boolean isMethod(int index, String owner, String name, String descriptor) throws UnexpectedClass {
        int type = checked(firsts[checked(index, METHOD)], CLASS);
        int signature = checked(seconds[index], NAME_AND_TYPE);
        return text(firsts[type]).equals(owner)
                && text(firsts[signature]).equals(name)
                && text(seconds[signature]).equals(descriptor);
    }

    /** Appends a reference to a method, and gives its index. */
    int addMethod(String owner, String name, String descriptor) throws UnexpectedClass {
        int type = add(CLASS, addText(owner));
        return add(METHOD, type, add(NAME_AND_TYPE, addText(name), addText(descriptor)));
    }

    /** The count as a class file gives it, with the added constants. */
    int count() {
        return count;
    }

    byte[] added() {
        return added.toByteArray();
    }

    private int addText(String text) throws UnexpectedClass {
        int index = add(UTF8, text.length());
        added.writeBytes(text.getBytes(StandardCharsets.US_ASCII));
        return index;
    }

    private int add(int tag, int... fields) throws UnexpectedClass {
        if (count == MAX_COUNT) {
            throw new UnexpectedClass("the constant pool is full");
        }
        added.write(tag);
        for (int field : fields) {
            added.write(field >> 8);
            added.write(field);
        }
        return count++;
    }

    private int checked(int index, int tag) throws UnexpectedClass {
        if (index >= tags.length || tags[index] != tag) {
            throw new UnexpectedClass("constant " + index + " is not of kind " + tag);
        }
        return index;
    }
}
