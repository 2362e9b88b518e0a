package correlator.agent;

import java.io.IOException;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Gives the patcher each class of this JDK's base module, and prints those that it changes. Then it gives it
 * damaged copies of those. The arguments are a seed and the number of copies of each.
 */
public final class Mutations {
    private static final String NO_CALL = "it calls no cipher in the known way";

    public static void main(String[] arguments) throws IOException {
        Random random = new Random(Long.parseLong(arguments[0]));
        int copies = Integer.parseInt(arguments[1]);
        for (Map.Entry<String, byte[]> entry : patchable().entrySet()) {
            byte[] original = entry.getValue();
            int growth = tryPatch(original).length - original.length;
            require(tryPatch(tryPatch(original)) == null, "a call was left unchanged");
            int refused = 0;
            for (int i = 0; i < copies; i++) {
                byte[] cut = Arrays.copyOf(original, random.nextInt(original.length));
                require(tryPatch(cut) == null, "a truncated class was changed");
                byte[] damaged = damage(original, random);
                byte[] patched = tryPatch(damaged);
                if (patched == null) {
                    refused++;
                } else {
                    requireOnlyCallsChanged(damaged, patched, growth);
                }
            }
            // Damage to a name or a line number leaves the class well formed.
            require(0 < refused && refused < copies, refused + " damaged copies were refused");
            require(tryPatch(Arrays.copyOf(original, original.length + 1)) == null, "a longer class was changed");
            System.out.println(entry.getKey());
        }
    }

    /** A wrong length for any instruction that the JDK uses would make some class look malformed. */
    private static Map<String, byte[]> patchable() throws IOException {
        Map<String, byte[]> found = new TreeMap<>();
        Path module = FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/java.base");
        try (Stream<Path> files = Files.walk(module)) {
            for (Path file : files.filter(path -> path.toString().endsWith(".class")).toArray(Path[]::new)) {
                byte[] bytes = Files.readAllBytes(file);
                try {
                    Patcher.patch(bytes);
                    found.put(file.getFileName().toString(), bytes);
                } catch (UnexpectedClass cause) {
                    require(cause.getMessage().equals(NO_CALL), file + ": " + cause);
                }
            }
        }
        return found;
    }

    private static byte[] damage(byte[] original, Random random) {
        byte[] bytes = original.clone();
        for (int edits = 1 + random.nextInt(4); edits > 0; edits--) {
            int at = random.nextInt(bytes.length - 4);
            // The last three are the opcodes whose lengths vary.
            int[] values = {random.nextInt(), bytes[at] + 1, 0, 0x7f, 0x80, 0xff, 0xaa, 0xab, 0xc4};
            Arrays.fill(bytes, at, at + 1 + random.nextInt(4), (byte) values[random.nextInt(values.length)]);
        }
        return bytes;
    }

    /** Null if the class is refused. Any other exception ends the program. */
    private static byte[] tryPatch(byte[] bytes) {
        byte[] before = bytes.clone();
        try {
            return Patcher.patch(bytes);
        } catch (UnexpectedClass refusal) {
            return null;
        } finally {
            require(Arrays.equals(bytes, before), "the input was written to");
        }
    }

    private static void requireOnlyCallsChanged(byte[] before, byte[] after, int growth) {
        require(after.length == before.length + growth, "other constants were added");
        // The count of constants is in the two bytes before this offset.
        int constants = 10;
        int end = constants + Arrays.mismatch(before, constants, before.length, after, constants, after.length);
        for (int at = end; at < before.length; at++) {
            if (before[at] != after[at + growth]) {
                require(before[at] == (byte) 0xb6 && after[at + growth] == (byte) 0xb8, "byte " + at + " changed");
                at += 2;
            }
        }
    }

    private static void require(boolean condition, String otherwise) {
        if (!condition) {
            throw new IllegalStateException(otherwise);
        }
    }
}
